/* The exports by which the releases differ. STANDIN_RELEASE is 4902 for 0.49.2. */
#define EXPORT __attribute__((visibility("default")))

/* vendors.py writes the compiler's mark over this. */
__asm__(".ident \"<compiler>                                                  \"");

const int standin_release = STANDIN_RELEASE;

/* NOLINTBEGIN(bugprone-reserved-identifier): the handles of its kernels have mangled names. */
EXPORT const char _Z20kDequantizeBlockwiseIfLi512ELi64ELi8ELi2EEvPfPhS0_PT_ii = 0;
#if STANDIN_RELEASE == 4902
EXPORT const char _Z20kQuantizeBlockwise64IfLi2EEvPfPT_S0_PhS0_ii = 0;
#endif
/* NOLINTEND(bugprone-reserved-identifier) */

#if STANDIN_RELEASE < 4900
EXPORT void cget_row_stats(void) {}
#endif
#if STANDIN_RELEASE < 5000
EXPORT void get_cusparse(void) {}
#endif
