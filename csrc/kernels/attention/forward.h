/* The forward pass. A task takes a group of a head's panels through the keys. If there are too few
 * such groups for the threads, it takes only a part of the keys, and the parts are merged after. */
#pragma once

#include "kernels/attention/few.h"
#include "runtime/threads.h"

typedef struct {
    call c;
    int64_t group_rows, groups; /* of a head */
    int64_t part_keys, parts;
    panel *partial; /* one for each task, if there are several parts */
} forward_job;

typedef struct {
    panel panels[GROUP];
    tile *weights, *bias;
    sd_block queries, keys, values;
} forward_room;

static void lay_out_forward(forward_room *room, area *from, const forward_job *job) {
    const sd_attention *a = job->c.a;
    const bool is_few = a->queries <= FEW_QUERIES;
    const int64_t keys = sd_min(a->keys, is_few ? FEW_BLOCK : BLOCK);
    room->weights = take(from, sizeof(tile));
    room->keys = take_rows(from, keys, a->key_size);
    room->values = take_rows(from, keys, a->value_size);
    room->queries = take_rows(from, is_few ? a->queries : 0, a->key_size);
    for (int64_t i = 0; i * PANEL < job->group_rows; i++) {
        room->panels[i].turned = take_rows(from, is_few ? 0 : a->key_size, PANEL);
        room->panels[i].sums = take_rows(from, sd_min(a->queries, PANEL), a->value_size);
    }
    room->bias = take(from, sizeof(tile));
}

SD_INLINE void fade_sums(const panel *p, int64_t cols) {
    scale_rows(p->sums, p->sums, p->rows, sd_round_up(cols, LANES), p->fade, 1);
}

static void attend_few(const call *c, const head *h, forward_room *room, int64_t begin,
                       int64_t end) {
    const sd_attention *a = c->a;
    const elem by = (elem)a->scale;
    panel *p = room->panels;
    scale_rows(room->queries, staged(room->queries, h->of[QUERIES], p->rows, a->key_size, false),
               p->rows, a->key_size, &by, 0);
    const sd_block scores = sd_dense_block(room->weights, FEW_BLOCK, ITEM);
    for (int64_t start = begin; start < end; start += FEW_BLOCK) {
        const int64_t count =
            weigh_for_few(c, h, p, room->queries, room->keys, start, sd_min(end - start, FEW_BLOCK),
                          scores, sd_dense_block(room->bias, FEW_BLOCK, ITEM));
        if (!count) continue;
        const sd_block values = staged(room->values, sd_matrix_at(h->of[VALUES], start, 0), count,
                                       a->value_size, false);
        if (start > begin) fade_sums(p, a->value_size);
        multiply(p->sums, scores, values, p->rows, a->value_size, count, true);
    }
}

static void attend_panels(const call *c, const head *h, forward_room *room, int64_t panels,
                          int64_t begin, int64_t end) {
    const sd_attention *a = c->a;
    for (int64_t i = 0; i < panels; i++) turn_queries(c, h, &room->panels[i]);
    for (int64_t start = begin; start < end; start += BLOCK) {
        const int64_t count = sd_min(end - start, BLOCK);
        const sd_block keys =
            staged(room->keys, sd_matrix_at(h->of[KEYS], start, 0), count, a->key_size, panels > 1);
        const sd_block values = staged(room->values, sd_matrix_at(h->of[VALUES], start, 0), count,
                                       a->value_size, panels > 1);
        for (panel *p = room->panels; p < room->panels + panels; p++) {
            outline o;
            if (!weigh_block(c, h, p, keys, start, end, room->weights, &o, room->bias)) continue;
            if (start > begin) fade_sums(p, a->value_size);
            add_to_queries(p, room->weights, &o, values, a->value_size);
        }
    }
}

SD_NOINLINE void finish_panel(const sd_attention *a, const head *h, panel *p) {
    for (int64_t i = 0; i < p->rows; i += LANES) {
        const vec total = load(p->total + i);
        store(p->fade + i, inverse_of(total));
        if (!any_lane(is_equal(total, splat(0)))) continue;
        /* A query that sees nothing gives 0, even if hidden values are not finite. */
        for (int64_t r = i; r < sd_min(i + LANES, p->rows); r++)
            if (p->total[r] == 0) clear_rows(sd_block_at(p->sums, r, 0), 1);
    }
    deliver_rows(sd_matrix_at(h->of[RESULT], p->first, 0), p->sums, p->rows, a->value_size, p->fade,
                 1);
}

static void attend_task(const forward_job *job, forward_room *room, int64_t task) {
    const call *c = &job->c;
    const sd_attention *a = c->a;
    const int64_t part = task % job->parts, group = task / job->parts, number = group / job->groups;
    head h;
    find_head(&h, c, number / a->members, number % a->members);
    /* Under causality the last queries take longest, so they go first. */
    const int64_t first = (job->groups - 1 - group % job->groups) * job->group_rows;
    const int64_t last = sd_min(first + job->group_rows, a->queries);
    int64_t panels = 0;
    for (int64_t row = first; row < last; row += PANEL)
        start_panel(&room->panels[panels++], row, sd_min(last - row, PANEL));

    const int64_t begin = part * job->part_keys;
    const int64_t end = sd_min(begin + job->part_keys, keys_before(c, last - 1));
    if (a->queries <= FEW_QUERIES) attend_few(c, &h, room, begin, end);
    else attend_panels(c, &h, room, panels, begin, end);

    if (job->partial) {
        const sd_block sums = job->partial[task].sums;
        memcpy(sums.data, room->panels->sums.data, (size_t)(a->queries * sums.row_stride));
        job->partial[task] = room->panels[0], job->partial[task].sums = sums;
        return;
    }
    for (int64_t i = 0; i < panels; i++) finish_panel(a, &h, &room->panels[i]);
}

static int attend_tasks(void *context, int64_t begin, int64_t end) {
    const forward_job *job = context;
    forward_room room;
    area memory = {0};
    lay_out_forward(&room, &memory, job);
    if (!open_area(&memory)) return SD_NO_MEMORY;
    lay_out_forward(&room, &memory, job);
    for (int64_t task = begin; task < end; task++) attend_task(job, &room, task);
    close_area(&memory);
    return SD_OK;
}

/* Continues the softmax of `p` with that of the same queries over other keys. */
static void merge_panels(panel *p, panel *other, int64_t cols) {
    for (int64_t i = 0; i < p->rows; i += LANES) {
        const vec ours = load(p->top + i), theirs = load(other->top + i);
        const vec top = vgreater_of(ours, theirs), pivot = pivot_of(top);
        const vec fade = weight_of(ours - pivot), other_fade = weight_of(theirs - pivot);
        store(p->top + i, top), store(p->fade + i, fade), store(other->fade + i, other_fade);
        store(p->total + i, load(p->total + i) * fade + load(other->total + i) * other_fade);
    }
    for (int64_t r = 0; r < p->rows; r++) {
        elem *ours = row_of(p->sums, r), *theirs = row_of(other->sums, r);
        for (int64_t i = 0; i < cols; i += LANES)
            store(ours + i, load(ours + i) * p->fade[r] + load(theirs + i) * other->fade[r]);
    }
}

static int attend_in_parts(forward_job *job, int64_t heads) {
    const sd_attention *a = job->c.a;
    const int64_t tasks = heads * job->parts;
    area memory = {0};
    take(&memory, tasks * (int64_t)sizeof(panel));
    for (int64_t i = 0; i < tasks; i++) take_rows(&memory, a->queries, a->value_size);
    if (!(memory = (area){sd_allocate((size_t)memory.used), 0}).data) return SD_NO_MEMORY;
    job->partial = take(&memory, tasks * (int64_t)sizeof(panel));
    for (int64_t i = 0; i < tasks; i++)
        job->partial[i].sums = take_rows(&memory, a->queries, a->value_size);

    const int status =
        sd_parallel_for(tasks, grain_for(a, a->queries, job->part_keys), attend_tasks, job);
    for (int64_t number = 0; number < heads && status == SD_OK; number++) {
        panel *p = &job->partial[number * job->parts];
        for (int64_t part = 1; part < job->parts; part++) merge_panels(p, p + part, a->value_size);
        head h;
        find_head(&h, &job->c, number / a->members, number % a->members);
        finish_panel(a, &h, p);
    }
    sd_release(memory.data, (size_t)memory.used);
    return status;
}

static int run_forward(call c) {
    const sd_attention *a = c.a;
    const int64_t heads = a->unit_count * a->members, panels = sd_ceil_div(a->queries, PANEL);
    const int64_t keys = keys_before(&c, a->queries - 1);
    /* Panels do not affect each other, so their grouping may follow the thread count. */
    const int64_t most = sd_clamp(heads * panels / (4 * sd_get_threads()), 1, GROUP);
    const int64_t groups = sd_ceil_div(panels, most);
    forward_job job = {c, sd_ceil_div(panels, groups) * PANEL, groups, keys, 1, NULL};
    if (panels == 1 && heads < ENOUGH_TASKS && keys >= 2 * MIN_PART_KEYS) {
        job.parts = sd_min(sd_ceil_div(ENOUGH_TASKS, heads), keys / MIN_PART_KEYS);
        job.parts -= job.parts % 2;
        job.part_keys = sd_round_up(sd_ceil_div(keys, job.parts), STRIP);
        return attend_in_parts(&job, heads);
    }
    const int64_t grain = grain_for(a, sd_min(job.group_rows, a->queries), keys);
    return sd_parallel_for(heads * groups, grain, attend_tasks, &job);
}
