// SPDX-License-Identifier: GPL-2.0
/*
 * Stalls the return of a dead namespace's device, as the scheduler can on a busy node, at a point
 * where no driver has a hook.
 *
 * enable_device_and_get() first sets the device's reference count, which lets it be looked up by
 * its index. Only then does it take the lock under which it tells uverbs and rdma_cm. A probe on
 * down_write() puts the moving task to sleep in between. One adapter at a time can have this.
 *
 * /sys/module/standin/parameters/stalled then reads Y. The move goes on a second after N is
 * written.
 */
#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include "standin.h"

static bool stalled;
module_param(stalled, bool, 0600);

static struct adapter *stalling;
static struct task_struct *mover;

static void sleep_and_down_write(struct rw_semaphore *lock)
{
	while (READ_ONCE(stalled))
		msleep(20);
	msleep(1000);
	down_write(lock);
}

static int before_down_write(struct kprobe *probe, struct pt_regs *registers)
{
	if (current != mover)
		return 0;
	/* That is the first point in a move where the device has two references and no client. */
	if (refcount_read(&stalling->ib.refcount) != 2 || !xa_empty(&stalling->ib.client_data))
		return 0;

	/* A probe may not sleep, so it diverts the call. */
	mover = NULL;
	stalled = true;
	instruction_pointer_set(registers, (unsigned long)sleep_and_down_write);
	return 1;
}

/* A probe without this handler is optimised into one that cannot divert a call. */
static void after_down_write(struct kprobe *probe, struct pt_regs *registers, unsigned long flags)
{
}

static struct kprobe probe;

int stall_create(struct adapter *adapter)
{
	if (stalling)
		return -EBUSY;
	stalling = adapter;
	probe = (struct kprobe){
		.symbol_name = "down_write",
		.pre_handler = before_down_write,
		.post_handler = after_down_write,
	};
	return register_kprobe(&probe);
}

void stall_destroy(struct adapter *adapter)
{
	if (stalling != adapter)
		return;
	unregister_kprobe(&probe);
	stalling = NULL;
	mover = NULL;
	stalled = false;
}

/* The calling task has begun to move this device. For a dead namespace that is a kernel thread. */
void stall_this_move(struct ib_device *ib)
{
	if (stalling && ib == &stalling->ib && (current->flags & PF_KTHREAD))
		mover = current;
}
