// A controller for OCP's mrc_ctl.h. After a while, it denies one EV of its host, and says so.
//
//     mrclab libmrc OCP && cc -IOCP deny.c ./lib_mrc.so -Wl,-rpath,'$ORIGIN' -libverbs -o deny
//
// OCP is the folder with your copy of their headers. controller.yaml runs it.
#include <arpa/inet.h>
#include <mrc_ctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_PROFILE = 0, MOST_EVS = 256 };

int main(int argc, char** argv) {
    if (argc != 3) return fprintf(stderr, "usage: deny MICROSECONDS INDEX\n"), 2;
    struct ibv_device** devices = ibv_get_device_list(NULL);
    struct ibv_context* verbs = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
    struct mrc_context* context = verbs ? mrc_create_context(verbs, NULL) : NULL;
    if (!context) return perror("no MRC device"), 1;
    usleep(atoi(argv[1]));

    static struct mrc_ctl_ev_op_entry evs[MOST_EVS];
    struct mrc_ctl_ev_profile_attr profile = {.ev_op = {MRC_CTL_EV_OP_QUERY_EV_ARRAY, evs, MOST_EVS}};
    if (mrc_ctl_query_ev_profile(context, DEFAULT_PROFILE, &profile, MRC_CTL_EV_PROFILE_EV_OP))
        return perror("cannot list the EVs"), 1;
    const int index = atoi(argv[2]), count = profile.ev_op.entry_count;
    if (index < 0 || index >= count) return fprintf(stderr, "there are %d EVs\n", count), 1;

    evs[index].state = MRC_CTL_EV_DENIED;
    profile.ev_op.op = MRC_CTL_EV_OP_MODIFY_EV_STATE;
    profile.ev_op.entries = &evs[index];
    profile.ev_op.entry_count = 1;
    if (mrc_ctl_modify_ev_profile(context, DEFAULT_PROFILE, &profile, MRC_CTL_EV_PROFILE_EV_OP))
        return perror("cannot deny the EV"), 1;

    char address[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, evs[index].ev.val, address, sizeof address);
    printf("denied %s on port %d, one of %d EVs\n", address, evs[index].ev.port, count);
    return mrc_destroy_context(context);
}
