// The floor of the benchmark: a static program that starts and sends the one move.
// Usage: floor DEVICE_INDEX TO_NAMESPACE [FROM_NAMESPACE]
// If FLOOR_LOCK names a file, it locks that around the move.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int count, char **arguments)
{
	struct {
		struct nlmsghdr header;
		struct {
			struct nlattr header;
			__u32 value;
		} index, namespace;
	} request = {
		{ sizeof(request), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_SET), NLM_F_REQUEST | NLM_F_ACK },
		{ { 8, RDMA_NLDEV_ATTR_DEV_INDEX }, atoi(arguments[1]) },
		{ { 8, RDMA_NLDEV_NET_NS_FD }, open(arguments[2], O_RDONLY) },
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer = { .body.error = 1 };

	if (count > 3 && setns(open(arguments[3], O_RDONLY), CLONE_NEWNET))
		return 1;
	int netlink = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	int lock = getenv("FLOOR_LOCK") ? open(getenv("FLOOR_LOCK"), O_RDWR) : -1;
	if (lock >= 0)
		fcntl(lock, F_OFD_SETLKW, &(struct flock){ .l_type = F_WRLCK });
	send(netlink, &request, sizeof(request), 0);
	recv(netlink, &answer, sizeof(answer), MSG_DONTWAIT);
	if (lock >= 0)
		close(lock);
	return answer.body.error != 0;
}
