#pragma once
#include "waiting.c"

/* Describes messages as runs of bytes, and packs, posts and completes them. */

struct polygen_run {
  char *start;
  long bytes;
  long array, row; /* With the address, these put runs in the same order on every rank. */
};

/* A message is a list of runs of bytes. Its two ends each describe it, so only values travel. */
struct polygen_message {
  struct polygen_run *runs;
  long count, room, bytes;
  long next, done; /* How far copying has come: a run, and the bytes of it. */
  int is_unsorted, is_incoming, is_late, may_be_read_only;
  char *buffer;
  MPI_Request request;
};

static struct {
  struct polygen_message current; /* The one being described. */
  struct polygen_message *posted; /* In order of posting. */
  long count, room, outgoing, outgoing_bytes;
} polygen_queue;

static void polygen_push(struct polygen_run run)
{
  struct polygen_message *message = &polygen_queue.current;
  struct polygen_run *last = message->count ? &message->runs[message->count - 1] : 0;
  message->bytes += run.bytes;
  if (last && last->array == run.array && last->row == run.row && last->start + last->bytes == run.start) {
    last->bytes += run.bytes;
    return;
  }
  message->runs = polygen_reserve(message->runs, &message->room, message->count + 1, sizeof run);
  message->runs[message->count++] = run;
}

/* Add bytes at the end of the current message. */
POLYGEN_API void polygen_append(const void *first, long bytes)
{
  if (bytes > 0)
    polygen_push((struct polygen_run){(char *)first, bytes, 0, 0});
}

static int polygen_compare(const void *left, const void *right)
{
  const struct polygen_run *a = left, *b = right;
  if (a->array != b->array)
    return a->array < b->array ? -1 : 1;
  if (a->row != b->row)
    return a->row < b->row ? -1 : 1;
  return (a->start > b->start) - (a->start < b->start);
}

/* Add elements to a message that is a set: they may come in any order, and more than once. */
POLYGEN_API void polygen_include(int array, long row, const void *first, long size, long count, long pitch)
{
  struct polygen_message *message = &polygen_queue.current;
  struct polygen_run run = {(char *)first, size, array, row};
  if (count > 0 && message->count) {
    struct polygen_run end = message->runs[message->count - 1];
    end.start += end.bytes;
    message->is_unsorted |= polygen_compare(&run, &end) < 0;
  }
  message->is_unsorted |= count > 1 && pitch < size;
  if (count > 1 && pitch == size) {
    run.bytes *= count;
    count = 1;
  }
  for (long k = 0; k < count; k++, run.start += pitch)
    polygen_push(run);
}

/* Mark the current message as holding elements whose stores the data may have skipped. */
POLYGEN_API void polygen_allow_read_only(void) { polygen_queue.current.may_be_read_only = 1; }

/* Copy, but write to no page that has the bytes already. */
POLYGEN_API void polygen_update(void *place, const void *values, long bytes)
{
  for (long done = 0, part; done < bytes; done += part) {
    part = polygen_min(bytes - done, 4096 - ((unsigned long)place + done) % 4096);
    if (__builtin_memcmp((char *)place + done, (const char *)values + done, part))
      __builtin_memcpy((char *)place + done, (const char *)values + done, part);
  }
}

/* Take the current message, with each byte in it once. */
POLYGEN_API struct polygen_message polygen_take_message(void)
{
  struct polygen_message message = polygen_queue.current;
  polygen_queue.current = (struct polygen_message){0};
  if (!message.is_unsorted)
    return message;
  polygen_c_qsort(message.runs, message.count, sizeof *message.runs, polygen_compare);
  struct polygen_run *last = message.runs;
  for (struct polygen_run *run = last + 1; run < message.runs + message.count; run++) {
    if (run->array != last->array || run->row != last->row || run->start > last->start + last->bytes) {
      *++last = *run;
    } else {
      const long repeated = polygen_min(run->bytes, last->start + last->bytes - run->start);
      last->bytes += run->bytes - repeated;
      message.bytes -= repeated;
    }
  }
  message.count = last - message.runs + 1;
  return message;
}

/* Copy a message's next bytes to a buffer, or from it if the message is incoming. */
static void polygen_copy(struct polygen_message *message, char *buffer, long bytes)
{
  while (bytes > 0) {
    const struct polygen_run *run = &message->runs[message->next];
    const long part = polygen_min(bytes, run->bytes - message->done);
    char *const place = run->start + message->done;
    if (message->is_incoming && message->may_be_read_only)
      polygen_update(place, buffer, part);
    else
      __builtin_memcpy(message->is_incoming ? place : buffer, message->is_incoming ? buffer : place, part);
    buffer += part;
    bytes -= part;
    message->done += part;
    if (message->done == run->bytes) {
      message->next++;
      message->done = 0;
    }
  }
}

/* Post the send or the receive of the current message, unless it is empty. */
POLYGEN_API void polygen_post(int peer, int is_incoming, int is_late)
{
  struct polygen_message message = polygen_take_message();
  if (!message.bytes)
    return;
  const long unit = message.bytes >> 31 ? 4096 : 1, count = (message.bytes + unit - 1) / unit; /* MPI counts in int. */
  MPI_Datatype type = MPI_BYTE;
  if (unit > 1) {
    MPI_Type_contiguous(unit, MPI_BYTE, &type);
    MPI_Type_commit(&type);
  }
  message.is_incoming = is_incoming;
  message.is_late = is_late;
  message.buffer = polygen_resize(0, count * unit);
  if (is_incoming) {
    MPI_Irecv(message.buffer, count, type, peer, 0, polygen_world.comm, &message.request);
  } else {
    polygen_copy(&message, message.buffer, message.bytes);
    MPI_Isend(message.buffer, count, type, peer, 0, polygen_world.comm, &message.request);
    polygen_queue.outgoing++;
    polygen_queue.outgoing_bytes += message.bytes;
  }
  if (unit > 1)
    MPI_Type_free(&type);
  polygen_queue.posted =
      polygen_reserve(polygen_queue.posted, &polygen_queue.room, polygen_queue.count + 1, sizeof message);
  polygen_queue.posted[polygen_queue.count++] = message;
}

/* Send the current message. The values are copied now, so they may change afterwards. */
POLYGEN_API void polygen_send(int peer) { polygen_post(peer, 0, 0); }

/* Post the receive for the current message. Nothing is stored before the next wait. */
POLYGEN_API void polygen_expect(int peer) { polygen_post(peer, 1, 0); }

/* Let posted messages progress. Many libraries move a large message only while they are being called. */
POLYGEN_API void polygen_poll(void)
{
  for (long k = 0; k < polygen_queue.count; k++)
    polygen_test(1, &polygen_queue.posted[k].request);
}

/* Finish receives and store their values. Sends are waited for only on request, or once their buffers pile up. */
POLYGEN_API void polygen_complete(int late_too, int outgoing_too)
{
  long kept = 0;
  for (long k = 0; k < polygen_queue.count; k++) {
    struct polygen_message *message = &polygen_queue.posted[k];
    const int is_ahead = polygen_queue.outgoing > 64 + polygen_world.ranks || polygen_queue.outgoing_bytes > 1L << 27;
    if (message->is_incoming ? late_too || !message->is_late : outgoing_too || is_ahead) {
      polygen_await(&message->request);
    } else if (message->is_incoming || !polygen_test(1, &message->request)) {
      polygen_queue.posted[kept++] = *message;
      continue;
    }
    if (message->is_incoming) {
      polygen_copy(message, message->buffer, message->bytes);
    } else {
      polygen_queue.outgoing--;
      polygen_queue.outgoing_bytes -= message->bytes;
    }
    polygen_discard(message->buffer);
    polygen_discard(message->runs);
  }
  polygen_queue.count = kept;
}

/* Finish all receives. */
POLYGEN_API void polygen_wait(void) { polygen_complete(1, 0); }

/* Finish all sends too. Needed before the program's own code runs, which may block or end MPI. */
POLYGEN_API void polygen_flush(void) { polygen_complete(1, 1); }

/* Finish a block or a nest. */
POLYGEN_API void polygen_end(void)
{
  polygen_flush();
  polygen_release();
}

/* Give all ranks the root's values of the current message, which all of them have described. */
POLYGEN_API void polygen_broadcast(int root)
{
  struct polygen_message message = polygen_take_message();
  const long most = polygen_min(message.bytes, 1 << 20);
  char *const buffer = polygen_resize(0, most);
  message.is_incoming = root != polygen_world.rank;
  for (long left = message.bytes; left > 0; left -= most) {
    const long part = polygen_min(left, most);
    if (!message.is_incoming)
      polygen_copy(&message, buffer, part);
    MPI_Ibcast(buffer, part, MPI_BYTE, root, polygen_world.comm, &message.request);
    polygen_await(&message.request);
    if (message.is_incoming)
      polygen_copy(&message, buffer, part);
  }
  polygen_discard(buffer);
  polygen_discard(message.runs);
}
