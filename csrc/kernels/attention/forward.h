/* The forward pass. A task takes a group of a head's panels through the keys. If there are too few
 * such groups for the threads, it takes only a part of the keys, and the parts are merged after. */
#pragma once

#include "kernels/attention/few.h"
#include "runtime/threads.h"

typedef struct {
    call c;
    int64_t group_rows, groups; /* of a head */
    int64_t part_keys, parts, tasks;
    panel *partial; /* one for each task, if there are several parts */
} forward_job;

typedef struct {
    panel panels[GROUP];
    tile *weights, *bias;
    sd_block queries, keys, values;
    wish_list next;
} forward_room;

/* Which queries of which head meet which keys. */
typedef struct {
    head h;
    int64_t first, last, begin, end;
} forward_task;

static void lay_out_forward(forward_room *room, area *from, const forward_job *job) {
    const sd_attention *a = job->c.a;
    const bool is_few = a->queries <= FEW_QUERIES;
    const int64_t keys = sd_min(a->keys, is_few ? FEW_BLOCK : BLOCK);
    room->weights = take(from, sizeof(tile));
    room->keys = take_rows(from, keys, a->key_size);
    room->values = take_rows(from, keys, a->value_size);
    room->queries = take_rows(from, is_few ? a->queries : 0, a->key_size);
    for (int64_t i = 0; i * PANEL < job->group_rows; i++) {
        room->panels[i].next = &room->next;
        room->panels[i].turned = take_rows(from, is_few ? 0 : a->key_size, PANEL);
        room->panels[i].sums = take_rows(from, sd_min(a->queries, PANEL), a->value_size);
    }
    room->bias = take(from, sizeof(tile));
}

SD_NOINLINE void fade_sums(const panel *p, int64_t cols) {
    for (int64_t i = 0; i < p->rows; i += LANES) {
        if (!any_lane(is_unequal(load(p->fade + i), splat(1)))) continue;
        const sd_block sums = sd_block_at(p->sums, i, 0);
        scale_rows(sums, sums, sd_min(p->rows - i, LANES), sd_round_up(cols, LANES), p->fade + i,
                   1);
    }
}

static void attend_few(const call *c, const head *h, forward_room *room, int64_t begin,
                       int64_t end) {
    const sd_attention *a = c->a;
    const elem by = (elem)a->scale;
    panel *p = room->panels;
    scale_rows(room->queries, staged(room->queries, h->of[QUERIES], p->rows, a->key_size, false),
               p->rows, a->key_size, &by, 0);
    const int64_t whole = a->value_size / LANES * LANES;
    const sd_block scores = sd_dense_block(room->weights, FEW_BLOCK, ITEM);
    for (int64_t start = begin; start < end; start += FEW_BLOCK) {
        const int64_t count =
            weigh_for_few(c, h, p, room->queries, room->keys, start, sd_min(end - start, FEW_BLOCK),
                          scores, sd_dense_block(room->bias, FEW_BLOCK, ITEM));
        if (!count) continue;
        const sd_block values =
            staged_once(room->values, sd_matrix_at(h->of[VALUES], start, 0), count, a->value_size);
        if (start > begin) fade_sums(p, a->value_size);
        multiply(p->sums, scores, values, p->rows, whole, count, true, NULL);
        if (whole < a->value_size)
            multiply(sd_block_at(p->sums, 0, whole), scores, sd_block_at(values, 0, whole), p->rows,
                     a->value_size - whole, count, true, NULL);
    }
}

/* Lists what is needed after the block of keys that ends at `stop`. */
static void look_ahead(const sd_attention *a, wish_list *next, const forward_task *now,
                       int64_t stop, const forward_task *then) {
    next->count = 0;
    if (!is_worth_fetching(a)) return;
    const bool is_last = stop >= now->end;
    const forward_task *reader = is_last ? then : now;
    if (reader) {
        const int64_t start = is_last ? then->begin : stop,
                      count = sd_min(reader->end - start, BLOCK);
        wish_for(next, reader->h.of[VALUES], start, count, a->value_size);
        wish_for(next, reader->h.of[KEYS], start, count, a->key_size);
        if (is_last)
            wish_for(next, then->h.of[QUERIES], then->first, then->last - then->first, a->key_size);
    }
    if (is_last)
        wish_for(next, now->h.of[RESULT], now->first, now->last - now->first, a->value_size);
}

static void attend_panels(const call *c, forward_room *room, int64_t panels,
                          const forward_task *now, const forward_task *then) {
    const sd_attention *a = c->a;
    const head *h = &now->h;
    for (int64_t i = 0; i < panels; i++) turn_queries(c, h, &room->panels[i]);
    for (int64_t start = now->begin; start < now->end; start += BLOCK) {
        const int64_t count = sd_min(now->end - start, BLOCK);
        const sd_block keys =
            staged_once(room->keys, sd_matrix_at(h->of[KEYS], start, 0), count, a->key_size);
        const sd_block values = staged(room->values, sd_matrix_at(h->of[VALUES], start, 0), count,
                                       a->value_size, rereads(a));
        look_ahead(a, &room->next, now, start + count, then);
        for (panel *p = room->panels; p < room->panels + panels; p++) {
            outline o;
            if (!weigh_block(c, h, p, keys, start, now->end, room->weights, &o, room->bias))
                continue;
            if (start > now->begin) fade_sums(p, a->value_size);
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

static void find_task(forward_task *t, const forward_job *job, int64_t number) {
    const sd_attention *a = job->c.a;
    const int64_t group = number / job->parts, of_head = group / job->groups;
    find_head(&t->h, &job->c, of_head / a->members, of_head % a->members);
    /* Under causality the last queries take longest, so they go first. */
    t->first = (job->groups - 1 - group % job->groups) * job->group_rows;
    t->last = sd_min(t->first + job->group_rows, a->queries);
    t->begin = number % job->parts * job->part_keys;
    t->end = sd_min(t->begin + job->part_keys, keys_before(&job->c, t->last - 1));
}

/* Leaves the outcome in `partial` if there is one, and otherwise in the result. */
static void attend_task(const call *c, forward_room *room, const forward_task *now,
                        const forward_task *then, panel *partial) {
    const sd_attention *a = c->a;
    int64_t panels = 0;
    for (int64_t row = now->first; row < now->last; row += PANEL)
        start_panel(&room->panels[panels++], row, sd_min(now->last - row, PANEL));
    if (a->queries <= FEW_QUERIES) attend_few(c, &now->h, room, now->begin, now->end);
    else attend_panels(c, room, panels, now, then);

    if (partial) {
        const sd_block sums = partial->sums;
        memcpy(sums.data, room->panels->sums.data, (size_t)(a->queries * sums.row_stride));
        *partial = room->panels[0], partial->sums = sums;
        return;
    }
    for (int64_t i = 0; i < panels; i++) finish_panel(a, &now->h, &room->panels[i]);
}

static int attend_tasks(void *context, int64_t begin, int64_t end) {
    const forward_job *job = context;
    forward_room room;
    area memory = {0};
    lay_out_forward(&room, &memory, job);
    if (!open_area(&memory)) return SD_NO_MEMORY;
    lay_out_forward(&room, &memory, job);
    forward_task tasks[2];
    find_task(&tasks[begin % 2], job, begin);
    for (int64_t number = begin; number < end; number++) {
        forward_task *then = number + 1 < job->tasks ? &tasks[(number + 1) % 2] : NULL;
        if (then) find_task(then, job, number + 1);
        attend_task(&job->c, &room, &tasks[number % 2], then,
                    job->partial ? job->partial + number : NULL);
    }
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
    const int64_t tasks = job->tasks = heads * job->parts;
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
    forward_job job = {c,   sd_ceil_div(panels, groups) * PANEL, groups, keys, 1, heads * groups,
                       NULL};
    if (panels == 1 && heads < ENOUGH_TASKS && keys >= 2 * MIN_PART_KEYS) {
        job.parts = sd_min(sd_ceil_div(ENOUGH_TASKS, heads), keys / MIN_PART_KEYS);
        job.parts -= job.parts % 2;
        job.part_keys = sd_round_up(sd_ceil_div(keys, job.parts), STRIP);
        return attend_in_parts(&job, heads);
    }
    const int64_t grain = grain_for(a, sd_min(job.group_rows, a->queries), keys);
    return sd_parallel_for(job.tasks, grain, attend_tasks, &job);
}
