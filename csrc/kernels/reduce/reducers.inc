/* The loops of the reduction NAME, from NAME_op, NAME_two and IDENTITY; with WINS, those that find
 * an index too. */

#define OWN(suffix) SD_PASTE(NAME, suffix)

static void OWN(_across)(const sd_partial *to, const char *from, int64_t stride, int64_t rows,
                         int64_t cols) {
    fold_across(*to, from, stride, rows, cols, OWN(_op), OWN(_two), IDENTITY);
}

static void OWN(_down)(const sd_partial *to, const char *from, int64_t stride, int64_t rows,
                       int64_t cols) {
    fold_down(*to, from, stride, rows, cols, OWN(_op), OWN(_two), IDENTITY);
}

static void OWN(_merge)(const sd_partial *into, const sd_partial *other, int64_t width) {
    fold_merge(*into, *other, width, OWN(_op));
}

#ifdef WINS
static void OWN(_find_across)(const sd_partial *to, const char *from, int64_t stride, int64_t rows,
                              int64_t cols) {
    find_across(*to, from, stride, rows, cols, OWN(_op), OWN(_two), IDENTITY);
}

static void OWN(_find_down)(const sd_partial *to, const char *from, int64_t stride, int64_t rows,
                            int64_t cols) {
    find_down(*to, from, stride, rows, cols, WINS);
}

static void OWN(_find_merge)(const sd_partial *into, const sd_partial *other, int64_t width) {
    find_merge(*into, *other, width, WINS);
}
#endif

#undef OWN
#undef NAME
#undef IDENTITY
#undef WINS
