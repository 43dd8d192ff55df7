/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between the lab's kernels. Each version is the first with the newer interface. */
#include <linux/version.h>

#define SINCE(major, minor) (LINUX_VERSION_CODE >= KERNEL_VERSION(major, minor, 0))

#if SINCE(5, 13)
typedef u32 port_t;
#else
typedef u8 port_t;
#endif

#define HAS_AUXILIARY_BUS SINCE(5, 11)
#define HAS_STAT_DESCRIPTIONS SINCE(5, 16)
#define CORE_ALLOCATES_QP SINCE(5, 15)
#define HAS_KERNEL_CAP_FLAGS SINCE(5, 19)
#define CQ_TAKES_ATTR_BUNDLE SINCE(6, 11)
#define HAS_SUB_DEVICES SINCE(6, 11)
