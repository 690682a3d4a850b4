/* The loops of the reduction NAME, from NAME_op and IDENTITY; with WINS, those that find an index
 * too. */

#define OWN(suffix) SD_PASTE(NAME, suffix)

static void OWN(_across)(sd_partial to, const char *from, int64_t stride, int64_t rows,
                         int64_t cols) {
    fold_across(to, from, stride, rows, cols, OWN(_op), IDENTITY);
}

static void OWN(_down)(sd_partial to, const char *from, int64_t stride, int64_t rows,
                       int64_t cols) {
    fold_down(to, from, stride, rows, cols, OWN(_op), IDENTITY);
}

static void OWN(_merge)(sd_partial into, sd_partial other, int64_t count) {
    fold_merge(into, other, count, OWN(_op));
}

#ifdef WINS
static void OWN(_find_across)(sd_partial to, const char *from, int64_t stride, int64_t rows,
                              int64_t cols) {
    find_across(to, from, stride, rows, cols, OWN(_op), WINS, IDENTITY);
}

static void OWN(_find_down)(sd_partial to, const char *from, int64_t stride, int64_t rows,
                            int64_t cols) {
    find_down(to, from, stride, rows, cols, WINS);
}

static void OWN(_find_merge)(sd_partial into, sd_partial other, int64_t count) {
    find_merge(into, other, count, WINS);
}
#endif

#undef OWN
#undef NAME
#undef IDENTITY
#undef WINS
