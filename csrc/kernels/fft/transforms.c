/* Both ways to run a batch of transforms, in one object since they share most of their code.
 *
 * Built once for each of: float32 float64 */
#include "kernels/fft/across.h"
#include "kernels/fft/along.h"

int SD_TYPED(fft_across)(const sd_plan *plan, char *const *data) { return run_across(plan, data); }
int SD_TYPED(fft_along)(const sd_plan *plan, char *const *data) { return run_along(plan, data); }
