/* common/remoting/moving.h: the requests by which a tool moves far timers from one replica group to
 * another. node/broker/delay/timer/moves.h has the steps. */
#pragma once

/* To the source: "target", "farMs", "until", "dropsRecalls" and, once the target has a batch, its
 * "series" and "end". The answer has "queueEnd" and a "state": "over", "again", or "offered" with
 * "series", "end", "target" and the records. Only a closed group starts a batch. */
#define REQ_MOVE_TIMERS 9421
/* To the target: "series", "end" and the records. It is confirmed as a send is. */
#define REQ_TAKE_TIMERS 9422
