/* The backward pass. With P the softmax, G the result's cotangent and D = sum(G * result) by row:
 *
 *     dV = P' G      dS = P * (G V' - D)      dQ = scale dS K      dK = scale dS' Q
 *
 * A group of panels goes through the keys twice: for the softmax's totals, and for these products.
 * A task owns the dK and dV of a unit. If there are too few units for the threads, each one's
 * groups are dealt out to several parts, whose sums are added up after. */
#pragma once

#include "kernels/attention/weights.h"
#include "runtime/threads.h"

enum { GRADIENTS = MASK + 1 };

typedef struct {
    call c;
    char *gradient[GRADIENTS];
    /* The elements of a unit's gradients that are sums over its queries; 0 for the others. */
    int64_t summed[GRADIENTS];
    int dtype; /* of the gradients */
    bool keeps_weights;
    int64_t group_rows, groups; /* of a member */
    int64_t parts;
    elem *partial; /* the sums of every task, if there are several parts */
} backward_job;

typedef struct {
    panel p;                                      /* whose sums are dQ */
    _Alignas(SD_CACHE_LINE) elem expected[PANEL]; /* D */
    sd_block queries, cotangent, turned_cotangent;
} backward_panel;

/* Weights as weigh_block left them, and the maxima that they are relative to. */
typedef struct {
    tile weights;
    elem top[PANEL];
    outline o;
    bool is_seen;
} weighed;

typedef struct {
    backward_panel panels[GROUP];
    weighed *blocks;
    tile *slopes, *bias; /* G V', and then dS */
    sd_block keys, values, turned_result;
    wish_list next;
    elem *own_sums;
    elem *sums[GRADIENTS]; /* of the current task */
    int64_t cleared;       /* the keys whose sums have been started */
} backward_room;

SD_INLINE bool wants(const sd_attention *a, int role) { return a->wanted >> role & 1; }

SD_INLINE int64_t summed_per_task(const backward_job *job) {
    return job->summed[KEYS] + job->summed[VALUES] + job->summed[MASK];
}

static void lay_out_backward(backward_room *room, area *from, const backward_job *job) {
    const sd_attention *a = job->c.a;
    const int64_t keys = job->keeps_weights ? a->keys : BLOCK, rows = sd_min(a->queries, PANEL);

    room->slopes = take(from, sizeof(tile));
    for (int64_t i = 0; i * PANEL < job->group_rows; i++) {
        backward_panel *b = &room->panels[i];
        b->p.next = &room->next;
        b->p.turned = take_rows(from, a->key_size, PANEL);
        b->p.sums = take_rows(from, rows, a->key_size);
        b->queries = take_rows(from, rows, a->key_size);
        b->cotangent = take_rows(from, rows, a->value_size);
        b->turned_cotangent = take_rows(from, a->value_size, PANEL);
    }
    room->turned_result = take_rows(from, a->value_size, PANEL);
    room->blocks = take(from, sd_ceil_div(keys, BLOCK) * (int64_t)sizeof(weighed));
    room->keys = take_rows(from, keys, a->key_size);
    room->values = take_rows(from, keys, a->value_size);
    room->bias = take(from, sizeof(tile));
    const bool needs_own = job->dtype != DTYPE && !job->partial;
    room->own_sums = take(from, needs_own ? summed_per_task(job) * ITEM : 0);
}

/* The sum down one vector's column of the products of two blocks. */
SD_INLINE vec column_dot(sd_block x, sd_block y, int64_t i, int64_t rows) {
    vec sum = splat(0);
    for (int64_t r = 0; r < rows; r++)
        sum = vfma(load(row_of(x, r) + i), load(row_of(y, r) + i), sum);
    return sum;
}

/* A 16-bit result is too coarse for D, which is then found as sum(P * G V') instead. */
SD_INLINE bool trusts_result(const sd_attention *a) { return a->operand[RESULT].dtype == DTYPE; }

static void start_backward_panel(const call *c, const head *h, backward_room *room,
                                 backward_panel *b) {
    const sd_attention *a = c->a;
    const elem by = (elem)a->scale;
    panel *p = &b->p;
    const sd_block queries =
        staged(b->queries, sd_matrix_at(h->of[QUERIES], p->first, 0), p->rows, a->key_size, false);
    scale_rows(b->queries, queries, p->rows, sd_round_up(a->key_size, LANES), &by, 0);
    copy_padded(p->turned, typed(sd_block_transposed(b->queries)), a->key_size, p->rows);
    copy_padded(b->cotangent, sd_matrix_at(h->of[COTANGENT], p->first, 0), p->rows, a->value_size);
    copy_padded(b->turned_cotangent, typed(sd_block_transposed(b->cotangent)), a->value_size,
                p->rows);
    const int64_t depth = trusts_result(a) ? a->value_size : 0;
    turn(room->turned_result, p, h->of[RESULT], depth);
    for (int64_t i = 0; i < p->rows; i += LANES)
        store(b->expected + i, column_dot(b->turned_cotangent, room->turned_result, i, depth));
}

/* Adds to each key's row of `sums` the panel's `rows`, weighted by its row of the tile. */
SD_NOINLINE void add_to_keys(elem *sums, tile *t, const outline *o, const panel *p, sd_block rows,
                             int64_t cols) {
    for (int s = 0, key = 0; s < o->strips; key = o->keys[s++])
        if (o->keys[s] > key)
            multiply(sd_dense_block(sums + key * cols, cols, ITEM),
                     sd_block_at(block_of(t), key, s * STRIP), sd_block_at(rows, s * STRIP, 0),
                     o->keys[s] - key, cols, p->rows - s * STRIP, true, p->next);
}

/* Turns the weights into P, and G V' into dS. */
static void find_slopes(const backward_panel *b, weighed *w, tile *slopes) {
    const panel *p = &b->p;
    for (int64_t i = 0; i < p->rows; i += LANES) {
        const vec share = weight_of(load(w->top + i) - pivot_of(load(p->top + i))) *
                          inverse_of(load(p->total + i));
        const vec least = LEAST_WEIGHT / share, expected = load(b->expected + i);
        for (int key = 0, keys = w->o.keys[i / STRIP]; key < keys; key++) {
            vec weight = load(&w->weights.at[key][i]);
            weight = pick(is_less(weight, least), splat(0), weight) * share;
            store(&w->weights.at[key][i], weight);
            store(&slopes->at[key][i], weight * (load(&slopes->at[key][i]) - expected));
        }
    }
}

/* The gradient that has a row of `cols` for each query of the head with this number. */
SD_INLINE sd_matrix rows_of_head(const backward_job *job, int role, int64_t number, int64_t cols) {
    const int item = sd_item_size(job->dtype);
    char *data = job->gradient[role] + number * job->c.a->queries * cols * item;
    return (sd_matrix){sd_dense_block(data, cols, item), job->dtype};
}

static void add_to_mask(const backward_job *job, backward_room *room, int64_t number,
                        const panel *p, const outline *o, int64_t start) {
    const sd_attention *a = job->c.a;
    if (a->sums_mask) {
        vec ones = splat(1);
        add_to_keys(room->sums[MASK] + number % a->members * a->keys + start, room->slopes, o, p,
                    (sd_block){(char *)&ones, 0, ITEM}, 1);
        return;
    }
    const sd_matrix to = sd_matrix_at(rows_of_head(job, MASK, number, a->keys), p->first, start);
    const sd_matrix from = typed(sd_block_transposed(block_of(room->slopes)));
    for (int s = 0; s < o->strips; s++)
        move(sd_matrix_at(to, s * STRIP, 0), sd_matrix_at(from, s * STRIP, 0),
             end_of_strip(p, s) - s * STRIP, o->keys[s]);
}

SD_NOINLINE void weigh_and_note(const call *c, const head *h, panel *p, sd_block keys,
                                int64_t start, weighed *w, tile *bias) {
    w->is_seen = weigh_block(c, h, p, keys, start, c->a->keys, &w->weights, &w->o, bias);
    memcpy(w->top, p->top, sizeof w->top);
}

static void total_block(const call *c, const head *h, backward_room *room, backward_panel *b,
                        weighed *w, sd_block keys, sd_block values, int64_t start) {
    panel *p = &b->p;
    weigh_and_note(c, h, p, keys, start, w, room->bias);
    if (!w->is_seen || trusts_result(c->a)) return;
    fill_tile(room->slopes, &w->o, p, values, b->turned_cotangent, c->a->value_size);
    for (int64_t i = 0; i < p->rows; i += LANES) {
        const vec sum =
            column_dot(block_of(&w->weights), block_of(room->slopes), i, w->o.keys[i / STRIP]);
        store(b->expected + i, vfma(load(b->expected + i), load(p->fade + i), sum));
    }
}

/* Sums are cleared just before their first use, which leaves them in the cache. */
SD_NOINLINE void clear_sums(const sd_attention *a, backward_room *room, int64_t keys) {
    const int64_t first = room->cleared;
    if (keys <= first) return;
    for (int role = KEYS; role <= VALUES; role++) {
        const int64_t cols = role == KEYS ? a->key_size : a->value_size;
        if (wants(a, role))
            clear_rows(sd_dense_block(room->sums[role] + first * cols, cols, ITEM), keys - first);
    }
    room->cleared = keys;
}

static void pull_back_block(const backward_job *job, const head *h, backward_room *room,
                            int64_t number, backward_panel *b, weighed *w, sd_block keys,
                            sd_block values, int64_t start) {
    const sd_attention *a = job->c.a;
    const panel *p = &b->p;
    if (!job->keeps_weights) {
        panel again = *p;
        weigh_and_note(&job->c, h, &again, keys, start, w, room->bias);
    }
    if (!w->is_seen) return;
    fill_tile(room->slopes, &w->o, p, values, b->turned_cotangent, a->value_size);
    find_slopes(b, w, room->slopes);
    clear_sums(a, room, start + w->o.keys[w->o.strips - 1]);
    if (wants(a, VALUES))
        add_to_keys(room->sums[VALUES] + start * a->value_size, &w->weights, &w->o, p, b->cotangent,
                    a->value_size);
    if (wants(a, KEYS))
        add_to_keys(room->sums[KEYS] + start * a->key_size, room->slopes, &w->o, p, b->queries,
                    a->key_size);
    if (wants(a, QUERIES)) add_to_queries(p, room->slopes, &w->o, keys, a->key_size);
    if (wants(a, MASK)) add_to_mask(job, room, number, p, &w->o, start);
}

/* Keys or values. A task that keeps its weights has staged all of them already. */
SD_INLINE sd_block block_from(const backward_job *job, sd_block room, sd_matrix all, int64_t start,
                              int64_t rows, int64_t cols) {
    const sd_matrix block = sd_matrix_at(all, start, 0);
    return job->keeps_weights ? block.at : staged(room, block, rows, cols, rereads(job->c.a));
}

static void pull_back_group(const backward_job *job, const head *h, backward_room *room,
                            int64_t number, int64_t first) {
    const call *c = &job->c;
    const sd_attention *a = c->a;
    const int64_t last = sd_min(first + job->group_rows, a->queries);
    const int64_t end = keys_before(c, last - 1);
    backward_panel *const panels = room->panels, *stop = panels;
    for (int64_t row = first; row < last; row += PANEL, stop++) {
        start_panel(&stop->p, row, sd_min(last - row, PANEL));
        start_backward_panel(c, h, room, stop);
    }
    if (wants(a, MASK) && !a->sums_mask)
        clear_rows(sd_block_at(rows_of_head(job, MASK, number, a->keys).at, first, 0),
                   last - first);

    for (int pass = 0; pass < 2; pass++) {
        for (int64_t start = 0; start < end; start += BLOCK) {
            const int64_t count = sd_min(end - start, BLOCK);
            const int64_t value_count = pass || !trusts_result(a) ? count : 0;
            const sd_block keys =
                block_from(job, room->keys, h->of[KEYS], start, count, a->key_size);
            const sd_block values =
                block_from(job, room->values, h->of[VALUES], start, value_count, a->value_size);
            weighed *w = &room->blocks[job->keeps_weights ? start / BLOCK : 0];
            for (backward_panel *b = panels; b < stop; b++)
                if (pass) pull_back_block(job, h, room, number, b, w, keys, values, start);
                else total_block(c, h, room, b, w, keys, values, start);
        }
        for (backward_panel *b = panels; b < stop && !pass && !trusts_result(a); b++)
            for (int64_t i = 0; i < b->p.rows; i += LANES)
                store(b->expected + i, load(b->expected + i) * inverse_of(load(b->p.total + i)));
    }

    const elem by = (elem)a->scale;
    for (backward_panel *b = panels; b < stop && wants(a, QUERIES); b++)
        deliver_rows(sd_matrix_at(rows_of_head(job, QUERIES, number, a->key_size), b->p.first, 0),
                     b->p.sums, b->p.rows, a->key_size, &by, 0);
}

SD_INLINE char *summed_gradient(const backward_job *job, int role, int64_t unit) {
    return job->gradient[role] + unit * job->summed[role] * sd_item_size(job->dtype);
}

SD_NOINLINE void deliver_sums(const backward_job *job, int64_t unit, elem *sums) {
    for (int role = KEYS; role < GRADIENTS; sums += job->summed[role++]) {
        const int64_t count = job->summed[role];
        char *to = summed_gradient(job, role, unit);
        move((sd_matrix){sd_dense_block(to, count, sd_item_size(job->dtype)), job->dtype},
             typed(sd_dense_block(sums, count, ITEM)), 1, count);
    }
}

/* Lists what the next group starts with: this head's next queries, or else the next head. */
static void look_past_group(const backward_job *job, wish_list *next, const head *h, int64_t number,
                            int64_t first) {
    const sd_attention *a = job->c.a;
    head following;
    next->count = 0;
    if (job->parts > 1 || !is_worth_fetching(a)) return;
    if ((first += job->group_rows) >= a->queries) {
        if (++number == a->unit_count * a->members) return;
        find_head(&following, &job->c, number / a->members, number % a->members);
        h = &following, first = 0;
        const int64_t keys = number % a->members ? 0 : sd_min(a->keys, GROUP * BLOCK);
        wish_for(next, h->of[VALUES], 0, keys, a->value_size);
        wish_for(next, h->of[KEYS], 0, keys, a->key_size);
    }
    const int64_t rows = sd_min(a->queries - first, job->group_rows);
    wish_for(next, h->of[RESULT], first, rows, a->value_size);
    wish_for(next, h->of[COTANGENT], first, rows, a->value_size);
    wish_for(next, h->of[QUERIES], first, rows, a->key_size);
}

static void pull_back_task(const backward_job *job, backward_room *room, int64_t task) {
    const sd_attention *a = job->c.a;
    const int64_t unit = task / job->parts, part = task % job->parts;
    const bool is_direct = !job->partial && job->dtype == DTYPE;
    elem *next = job->partial ? job->partial + task * summed_per_task(job) : room->own_sums;
    for (int role = KEYS; role < GRADIENTS; next += job->summed[role++])
        room->sums[role] = is_direct ? (elem *)summed_gradient(job, role, unit) : next;
    memset(room->sums[MASK], 0, (size_t)job->summed[MASK] * ITEM);
    room->cleared = 0;

    head h;
    find_head(&h, &job->c, unit, 0);
    sd_matrix keys = h.of[KEYS], values = h.of[VALUES];
    if (job->keeps_weights) {
        const int64_t count = keys_before(&job->c, a->queries - 1);
        keys = typed(staged(room->keys, keys, count, a->key_size, rereads(a)));
        values = typed(staged(room->values, values, count, a->value_size, rereads(a)));
    }
    for (int64_t group = 0; group < a->members * job->groups; group++) {
        /* Dealing back and forth evens out the parts' work under causality. */
        const int64_t seat = group % (2 * job->parts), member = group / job->groups;
        if (sd_min(seat, 2 * job->parts - 1 - seat) != part) continue;
        if (member) find_head(&h, &job->c, unit, member);
        h.of[KEYS] = keys, h.of[VALUES] = values;
        const int64_t number = unit * a->members + member,
                      first = group % job->groups * job->group_rows;
        look_past_group(job, &room->next, &h, number, first);
        pull_back_group(job, &h, room, number, first);
    }
    clear_sums(a, room, a->keys);
    if (!is_direct && !job->partial) deliver_sums(job, unit, room->own_sums);
}

static int pull_back_tasks(void *context, int64_t begin, int64_t end) {
    const backward_job *job = context;
    backward_room room;
    area memory = {0};
    lay_out_backward(&room, &memory, job);
    if (!open_area(&memory)) return SD_NO_MEMORY;
    lay_out_backward(&room, &memory, job);
    for (int64_t task = begin; task < end; task++) pull_back_task(job, &room, task);
    close_area(&memory);
    return SD_OK;
}

static int add_up_parts(void *context, int64_t begin, int64_t end) {
    const backward_job *job = context;
    const int64_t count = summed_per_task(job);
    for (int64_t unit = begin; unit < end; unit++) {
        elem *sums = job->partial + unit * job->parts * count;
        for (int64_t part = 1; part < job->parts; part++)
            for (int64_t i = 0; i < count; i++) sums[i] += sums[part * count + i];
        deliver_sums(job, unit, sums);
    }
    return SD_OK;
}

static void find_gradients(backward_job *job) {
    const sd_attention *a = job->c.a;
    const int64_t rows = a->members * a->queries;
    const int64_t sizes[GRADIENTS] = {rows * a->key_size, a->keys * a->key_size,
                                      a->keys * a->value_size,
                                      (a->sums_mask ? a->members : rows) * a->keys};
    char *next = job->c.data[0];
    for (int role = 0; role < GRADIENTS; role++) {
        job->gradient[role] = next;
        if (!wants(a, role)) continue;
        next += a->unit_count * sizes[role] * sd_item_size(job->dtype);
        if (role == KEYS || role == VALUES || (role == MASK && a->sums_mask))
            job->summed[role] = sizes[role];
    }
}

static int run_backward(call c) {
    const sd_attention *a = c.a;
    backward_job job = {.c = c, .dtype = a->operand[RESULT].dtype, .parts = 1};
    find_gradients(&job);
    job.keeps_weights = a->keys <= KEPT_KEYS;
    /* Smaller groups if there would otherwise be only one for all the threads. */
    const int64_t heads = a->unit_count * a->members;
    job.group_rows = job.keeps_weights ? PANEL : GROUP * PANEL;
    while (heads == 1 && job.group_rows > STRIP && job.group_rows >= a->queries &&
           a->keys >= MIN_PART_KEYS)
        job.group_rows /= 2;
    job.groups = sd_ceil_div(a->queries, job.group_rows);

    const int64_t groups = a->members * job.groups, rows = 3 * a->members * a->queries;
    if (a->unit_count < ENOUGH_TASKS && groups > 1 && grain_for(a, rows / 2, a->keys) == 1) {
        job.parts = sd_min(sd_ceil_div(ENOUGH_TASKS, a->unit_count), groups / 2);
        job.parts = job.parts > 1 ? job.parts - job.parts % 2 : 1 + a->unit_count % 2;
    }
    const int64_t tasks = a->unit_count * job.parts;
    if (job.parts == 1)
        return sd_parallel_for(tasks, grain_for(a, rows, a->keys), pull_back_tasks, &job);

    const size_t bytes = (size_t)(tasks * summed_per_task(&job) + 1) * ITEM;
    if (!(job.partial = sd_allocate(bytes))) return SD_NO_MEMORY;
    const int status = sd_parallel_for(tasks, 1, pull_back_tasks, &job);
    if (status == SD_OK) sd_parallel_for(a->unit_count, 1, add_up_parts, &job);
    sd_release(job.partial, bytes);
    return status;
}
