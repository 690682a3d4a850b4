/* The inner loops of a scan, as the engine in scan.c calls them. */
#pragma once

#include "runtime/base.h"

/* _ops/scan.py has the same numbers. */
enum { SD_SCAN_SUM, SD_SCAN_PROD, SD_SCAN_MAX, SD_SCAN_MIN, SD_SCAN_COUNT };

/* A block of contiguous rows, and the block that takes its running results. They never overlap. */
typedef struct {
    char *to;
    const char *from;
    int64_t to_stride, from_stride, rows, cols;
    char *carries; /* each line's result so far, in the loop's own type; updated */
    bool fresh;    /* the lines start here, so `carries` holds nothing yet */
    bool ends;     /* the lines end here, so `carries` need not be updated */
} sd_scan_tile;

typedef void (*sd_scan_loop)(const sd_scan_tile *tile);

typedef struct {
    sd_scan_loop along; /* each row is a line */
    sd_scan_loop down;  /* each column is a line */
    /* For scans whose pieces can be computed apart, and else NULL. `from` holds rows that `along`
     * scanned afresh: `advance` takes the carries past them, and `shift` makes them continue from
     * the carries. */
    sd_scan_loop advance, shift;
} sd_scanner;
