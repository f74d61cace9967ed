/* Gives an accepted connection to another loop for good, with its owner's state. */
#include "common/memory.h"
#include "common/net/connection/state.h"
#include "common/net/network_loops.h"
#include "common/net/socket.h"

struct moving_socket {
    struct loop *loop;
    int fd;
    struct host remote;
    void (*accepted)(void *arg, struct connection *connection);
};

static void socket_came(struct letter *letter)
{
    struct moving_socket *socket = letter->item;
    socket->accepted(letter->about, connection_adopt(socket->loop, socket->fd, &socket->remote));
    free(socket);
}

void connection_hand_over(struct connection *connection, struct loop_channel *channel,
                          void (*accepted)(void *arg, struct connection *connection), void *arg)
{
    struct moving_socket *socket = allocate(sizeof *socket);
    *socket = (struct moving_socket){channel->loop, connection_detach(connection),
                                     connection->remote, accepted};
    connection_close(connection);
    mailbox_post(channel->outward,
                 &(struct letter){.open = socket_came, .about = arg, .item = socket});
}
