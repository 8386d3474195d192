#include "symbolize/dwarf/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE_SIZE_MAX (256 << 20)

struct message_header {
    uint32_t kind, size;
};

union descriptor_buffer {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool channel_send(int socket, enum message_kind kind, const GByteArray *message, int fd)
{
    struct message_header header = {kind, message->len};
    struct iovec part = {&header, sizeof header};
    struct msghdr envelope = {.msg_iov = &part, .msg_iovlen = 1};
    union descriptor_buffer control = {.bytes = {0}};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        envelope.msg_control = &control;
        envelope.msg_controllen = sizeof control;
    }
    bool done = TEMP_FAILURE_RETRY(sendmsg(socket, &envelope, MSG_NOSIGNAL)) == sizeof header;
    for (size_t sent = 0; done && sent < header.size;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            send(socket, message->data + sent, header.size - sent, MSG_NOSIGNAL));
        done = count > 0;
        sent += (size_t)count;
    }
    return done;
}

// A process that is stopped and continued gets less than all that it waits for.
static bool receive_all(int socket, void *bytes, size_t size)
{
    ssize_t count = 1;
    for (size_t done = 0; count > 0 && done < size; done += (size_t)count)
        count = TEMP_FAILURE_RETRY(recv(socket, (char *)bytes + done, size - done, MSG_WAITALL));
    return count > 0;
}

enum message_kind channel_receive(int socket, GByteArray *message, int *fd)
{
    struct message_header header = {0};
    struct iovec part = {&header, sizeof header};
    union descriptor_buffer control = {.bytes = {0}};
    struct msghdr envelope = {.msg_iov = &part,
                              .msg_iovlen = 1,
                              .msg_control = fd ? &control : NULL,
                              .msg_controllen = fd ? sizeof control : 0};
    const bool done =
        TEMP_FAILURE_RETRY(recvmsg(socket, &envelope, MSG_WAITALL)) == sizeof header &&
        header.kind <= MESSAGE_FIND_SPLIT && header.size <= MESSAGE_SIZE_MAX &&
        receive_all(socket, g_byte_array_set_size(message, header.size)->data, header.size);
    if (fd && control.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof *fd);
    else if (fd)
        *fd = -1;
    return done ? (enum message_kind)header.kind : MESSAGE_NONE;
}
