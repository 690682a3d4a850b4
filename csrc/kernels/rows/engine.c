/* Built once for each of: float32 float64 */
#include "kernels/rows/engine.h"

#include "runtime/buffers.h"
#include "runtime/threads.h"

enum { TILES_PER_CARRY = 16 }; /* after so many, sums by position move on to double precision */

/* Converts some positions of some rows between a slot and `dense`, whose columns are positions. */
static void move(const rows_plan *plan, int slot, char *base, sd_block dense, int dtype,
                 staged_part part, bool is_store) {
    const rows_slot *s = &plan->slot[slot];
    const sd_axis *run = &plan->positions.axis[0];
    sd_block strided = {base, plan->cut.whole.stride[slot], run->stride[slot]};
    for (int64_t done = 0, count; done < part.count; done += count) {
        count = part.count - done;
        strided.data = base + (part.first + done) * strided.col_stride;
        if (!s->is_flat) {
            sd_cursor at;
            sd_cursor_seek(&at, &plan->positions, part.first + done);
            strided.data = base + at.offset[slot];
            count = sd_min(count, run->size - at.index[0]);
        }
        sd_block from = strided, to = sd_block_at(dense, 0, done);
        int64_t rows = part.rows, cols = count;
        if (plan->across && part.rows > 1) {
            from = sd_block_transposed(from), to = sd_block_transposed(to);
            rows = count, cols = part.rows;
        }
        if (is_store) sd_convert_block(from, s->dtype, to, dtype, rows, cols);
        else sd_convert_block(to, dtype, from, s->dtype, rows, cols);
    }
}

static void move_staged(const panel *p, int slot, bool is_store) {
    bool is_whole = slot < WHOLE_SLOTS;
    sd_block dense = {p->data[slot], p->pitch[slot], ITEM};
    if (p->across && is_whole) dense = sd_block_transposed(dense);
    staged_part part = {NULL, p->first, is_whole ? p->rows : 1, p->count};
    move(p->tile->plan, slot, p->tile->base[slot], dense, DTYPE, part, is_store);
}

static void store_staged(const panel *p) {
    const rows_plan *plan = p->tile->plan;
    const int64_t step = plan->cut.whole.stride[OUT], bytes = p->count * ITEM;
    if (!plan->streams) move_staged(p, OUT, true);
    else if (step == bytes) sd_stream_bytes(p->tile->base[OUT], p->data[OUT], p->rows * bytes);
    else
        for (int64_t r = 0; r < p->rows; r++)
            sd_stream_bytes(p->tile->base[OUT] + r * step, p->data[OUT] + r * bytes, bytes);
}

/* Points the panel at a slot, and stages it if it `is_read` and not yet there. */
SD_INLINE void open_slot(panel *p, stages *staged, int slot, bool is_read) {
    const rows_plan *plan = p->tile->plan;
    const rows_slot *s = &plan->slot[slot];
    const bool is_whole = slot < WHOLE_SLOTS;
    const int64_t step = plan->positions.axis[0].stride[slot];
    char *base = p->tile->base[slot];
    if (s->is_direct) {
        p->data[slot] = base + p->first * step;
        p->pitch[slot] = p->across ? step : plan->cut.whole.stride[slot];
        return;
    }
    p->data[slot] = staged->area + s->stage;
    p->pitch[slot] = ITEM * (!is_whole ? 1 : p->across ? p->rows : p->count);
    staged_part part = {base, s->operand < 0 ? 0 : p->first, is_whole ? p->rows : 1, p->count};
    staged_part *held = &staged->holds[slot];
    if (!is_read || (held->source == base && held->first == part.first && held->rows == part.rows &&
                     held->count == part.count))
        return;
    *held = part;
    move_staged(p, slot, false);
}

static void aim_at_next_tile(panel *p) {
    const rows_plan *plan = p->tile->plan;
    for (int slot = 0; slot < WHOLE_SLOTS; slot++) {
        sd_block next = {p->tile->next[slot], 0, 0};
        if (plan->slot[slot].is_fetched) {
            next.row_stride = plan->cut.whole.stride[slot];
            next.col_stride = plan->positions.axis[0].stride[slot];
        }
        p->next[slot] = p->across ? sd_block_transposed(next) : next;
    }
}

/* Moves the panel on by some positions. */
static void advance(panel *p, unsigned used, int64_t positions) {
    p->first += positions;
    for (int slot = 0; slot < SWEPT_SLOTS; slot++)
        if (used & SLOT(slot)) p->data[slot] += positions * (p->across ? p->pitch[slot] : ITEM);
    for (int slot = 0; slot < WHOLE_SLOTS; slot++)
        p->next[slot] = sd_block_at(p->next[slot], p->across * positions, !p->across * positions);
}

/* Sums of blocks, with what their additions have rounded away. */
typedef struct {
    _Alignas(SD_CACHE_LINE) by_row sum[MAX_SUMS], error[MAX_SUMS];
} running;

static void add_to_running(running *to, const by_row *terms, const sweep *s, int64_t rows,
                           bool is_first) {
    ROLLED for (int k = 0; k < s->sums; k++) ROLLED for (int64_t r = 0; r < rows; r += LANES) {
        vec sum = load(&terms[k][r]), error = {0};
        if (!is_first) {
            vec a = load(&to->sum[k][r]), b = sum;
            sum = s->kind == PEAK_BY_ROW ? vgreater_of(a, b) : a + b;
            vec taken = sum - a;
            error = load(&to->error[k][r]) + ((a - (sum - taken)) + (b - taken));
        }
        store(&to->sum[k][r], sum);
        store(&to->error[k][r], error);
    }
}

static void end_running(by_row *to, const running *from, const sweep *s, int64_t rows) {
    ROLLED for (int k = 0; k < s->sums; k++) ROLLED for (int64_t r = 0; r < rows; r += LANES) {
        vec sum = load(&from->sum[k][r]), better = sum + load(&from->error[k][r]);
        if (s->kind != PEAK_BY_ROW) sum = vselect(better == better, better, sum);
        store(&to[k][r], sum);
    }
}

/* Sweeps positions [begin, end), and leaves any sums by row in `sums`. */
static void sweep_range(const tile *t, const sweep *s, stages *staged, int64_t begin, int64_t end,
                        by_row *sums) {
    const rows_plan *plan = t->plan;
    const unsigned used = s->reads | (s->writes ? SLOT(OUT) : 0);
    const bool by_position = s->kind == SUMS_BY_POSITION;
    const bool carries = !by_position && end - begin > sd_min(plan->block, plan->span);
    const bool stores = s->writes && !s->sums && !plan->slot[OUT].is_direct;
    running total;
    panel p = {.tile = t, .across = plan->across, .rows = t->rows, .first = begin};
    for (int k = 0; k < MAX_SUMS; k++) p.sum[k] = sums[k];
    aim_at_next_tile(&p);
    do { /* once even for an empty row, whose sums are zero */
        p.count = sd_min(plan->span, end - p.first);
        for (unsigned left = used; left; left &= left - 1) {
            int slot = __builtin_ctz(left);
            open_slot(&p, staged, slot, slot != OUT);
        }
        if (by_position) {
            ROLLED for (int k = 0; k < s->sums; k++) p.sum[k] =
                t->recent + k * t->job->total_pitch + p.first;
        }
        if (!carries || !s->sums) s->run(&p);
        else
            for (panel block = p; block.first < p.first + p.count;
                 advance(&block, used, plan->block)) {
                block.count = sd_min(plan->block, p.first + p.count - block.first);
                s->run(&block);
                add_to_running(&total, sums, s, p.rows, block.first == begin);
            }
        if (stores) store_staged(&p);
    } while ((p.first += p.count) < end);
    if (carries) end_running(sums, &total, s, p.rows);
}

static bool open_stages(stages *staged, const rows_plan *plan) {
    *staged = (stages){.area = sd_scratch((size_t)plan->scratch_bytes)};
    return staged->area;
}

typedef struct {
    const tile *tile;
    const sweep *sweep;
    by_row (*sums)[MAX_SUMS]; /* of each piece */
} shared_sweep;

static int sweep_pieces(void *context, int64_t begin, int64_t end) {
    const shared_sweep *shared = context;
    const rows_plan *plan = shared->tile->plan;
    stages staged;
    if (!open_stages(&staged, plan)) return SD_NO_MEMORY;
    for (int64_t piece = begin; piece < end; piece++) {
        for (int k = 0; k < shared->sweep->sums; k++)
            store(&shared->sums[piece][k][(shared->tile->rows - 1) / LANES * LANES], splat(0));
        sweep_range(shared->tile, shared->sweep, &staged, piece * plan->piece,
                    sd_min((piece + 1) * plan->piece, plan->length), shared->sums[piece]);
    }
    return SD_OK;
}

SD_NOINLINE int sweep_in_pieces(tile *t, const sweep *s) {
    const int64_t pieces = sd_ceil_div(t->plan->length, t->plan->piece);
    const size_t bytes = (size_t)pieces * sizeof t->sum;
    shared_sweep shared = {t, s, sd_allocate(bytes)};
    if (!shared.sums) return SD_NO_MEMORY;
    int status = sd_parallel_for(pieces, 1, sweep_pieces, &shared);
    if (status == SD_OK && s->kind != SUMS_BY_POSITION) {
        running total;
        for (int64_t piece = 0; piece < pieces; piece++)
            add_to_running(&total, shared.sums[piece], s, t->rows, piece == 0);
        end_running(t->sum, &total, s, t->rows);
    }
    sd_release(shared.sums, bytes);
    return status;
}

void sd_sweep(tile *t, const sweep *s) {
    if (t->plan->piece == t->plan->length)
        sweep_range(t, s, &t->stages, 0, t->plan->length, t->sum);
    else if (t->status == SD_OK) t->status = sweep_in_pieces(t, s);
}

static void carry_totals(const tile *t) {
    double *restrict totals = t->totals;
    elem *restrict recent = t->recent;
    for (int64_t i = 0, count = t->job->total_count * t->job->total_pitch; i < count; i++) {
        totals[i] += recent[i];
        recent[i] = 0;
    }
}

static void run_tiles(tile *t, int64_t begin, int64_t end) {
    static const elem absent[SLOTS] = {[WEIGHT] = 1, [BIAS] = -0.0};
    const rows_plan *plan = t->plan;
    sd_cursor at;
    sd_cursor_seek(&at, &plan->tiles, begin);
    for (int64_t i = begin; i < end; i++) {
        t->rows = sd_piece_at(&plan->cut, &at);
        for (int slot = 0; slot < SLOTS; slot++) {
            int operand = plan->slot[slot].operand;
            t->base[slot] =
                operand < 0 ? (char *)&absent[slot] : t->job->data[operand] + at.offset[slot];
        }
        int64_t here[WHOLE_SLOTS];
        memcpy(here, at.offset, sizeof here);
        sd_cursor_next(&at, &plan->tiles);
        for (int slot = 0; slot < WHOLE_SLOTS; slot++)
            t->next[slot] = t->base[slot] + (at.offset[slot] - here[slot]);
        t->job->operation(t);
        if (t->recent && (i + 1 == end || (i + 1 - begin) % TILES_PER_CARRY == 0)) carry_totals(t);
    }
}

/* Items are groups of tiles if there are totals, or else tiles. */
static int run_items(void *context, int64_t begin, int64_t end) {
    const rows_job *job = context;
    const rows_plan *plan = job->plan;
    tile t;
    t.job = job, t.plan = plan, t.status = SD_OK, t.totals = NULL, t.recent = NULL;
    if (!open_stages(&t.stages, plan)) return SD_NO_MEMORY;
    ROLLED for (int64_t r = 0; r < plan->cut.piece;
                r += LANES) { /* stray subnormals would be slow */
        for (int k = 0; k < MAX_STATS; k++) store(&t.stat[k][r], splat(1));
        for (int k = 0; k < MAX_SUMS; k++) store(&t.sum[k][r], splat(1));
    }
    if (!job->total_count) run_tiles(&t, begin, end);
    else
        for (int64_t group = begin; group < end; group++) {
            t.totals = memset((char *)job->totals + group * job->group_bytes, 0, job->group_bytes);
            if (plan->slot[TOTALS].operand >= 0)
                t.recent = (elem *)(t.totals + job->total_count * job->total_pitch);
            int64_t each = plan->tile_count / plan->groups, spare = plan->tile_count % plan->groups;
            int64_t first = group * each + sd_min(group, spare);
            run_tiles(&t, first, first + each + (group < spare));
        }
    if (plan->streams) stream_fence();
    return t.status;
}

static void merge_groups(const rows_job *job) {
    const int64_t count = job->total_count * job->total_pitch, apart = job->group_bytes / 8;
    for (int64_t gap = 1; gap < job->plan->groups; gap *= 2)
        for (int64_t group = 0; group + gap < job->plan->groups; group += 2 * gap) {
            double *restrict to = job->totals + group * apart;
            const double *restrict from = job->totals + (group + gap) * apart;
            for (int64_t i = 0; i < count; i++) to[i] += from[i];
        }
}

int sd_each_tile(rows_job *job, int64_t grain) {
    const rows_plan *plan = job->plan;
    int64_t items = plan->tile_count;
    if (job->total_count) {
        bool by_position = plan->slot[TOTALS].operand >= 0;
        job->total_pitch = by_position ? sd_round_up(plan->length, SD_CACHE_LINE / ITEM) : 1;
        job->group_bytes =
            sd_round_up(job->total_count * job->total_pitch * (8 + ITEM), SD_CACHE_LINE);
        items = plan->groups;
        job->totals = sd_allocate((size_t)(items * job->group_bytes));
        if (!job->totals) return SD_NO_MEMORY;
    }
    if (!items) return SD_OK;
    int64_t each = plan->tile_count / items * plan->cut.piece * plan->length + 1;
    grain = plan->piece < plan->length ? items : sd_ceil_div(grain, each);
    int status = sd_parallel_for(items, grain, run_items, job);
    if (job->total_count && status == SD_OK) merge_groups(job);
    else if (job->total_count) sd_release_totals(job);
    return status;
}

void sd_release_totals(const rows_job *job) {
    sd_release(job->totals, (size_t)(job->plan->groups * job->group_bytes));
}

void sd_store_totals(const rows_job *job, int number, int64_t offset) {
    sd_block totals = {(char *)(job->totals + number * job->total_pitch), 0, 8};
    staged_part all = {NULL, 0, 1, job->plan->length};
    move(job->plan, TOTALS, job->data[0] + offset, totals, SD_float64, all, true);
}

static sd_block rows_of(const tile *t, int slot) {
    return (sd_block){t->base[slot], 0, t->plan->cut.whole.stride[slot]};
}

void sd_read_rows(const tile *t, int slot, void *to, int dtype) {
    sd_convert_block(sd_dense_block(to, t->rows, sd_item_size(dtype)), dtype, rows_of(t, slot),
                     t->plan->slot[slot].dtype, 1, t->rows);
}

void sd_write_rows(const tile *t, int slot, const elem *from) {
    sd_convert_block(rows_of(t, slot), t->plan->slot[slot].dtype,
                     sd_dense_block((void *)from, t->rows, ITEM), DTYPE, 1, t->rows);
}
