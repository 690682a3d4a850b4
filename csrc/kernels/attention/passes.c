/* Both passes of attention, in one object since they share most of their code.
 *
 * Built once for each of: float32 float64 */
#include "kernels/attention/backward.h"
#include "kernels/attention/forward.h"

int SD_TYPED(sd_attend)(const sd_plan *plan, char *const *data) {
    return run_forward(call_of(plan, data));
}

int SD_TYPED(sd_attend_backward)(const sd_plan *plan, char *const *data) {
    return run_backward(call_of(plan, data));
}
