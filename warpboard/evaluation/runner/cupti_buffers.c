// The two callbacks by which CUPTI borrows and returns its buffers.
// They are native because each thread that launches a kernel asks for a buffer of its own, while
// the thread that waits for it may hold the interpreter.

#include <stdint.h>
#include <stdlib.h>

enum { BUFFER_BYTES = 1 << 18 };

struct Buffer {
  struct Buffer* next;
  size_t valid;
  uint8_t records[];
};

static struct Buffer* returned;

void lend(uint8_t** records, size_t* size, size_t* most_records) {
  struct Buffer* buffer = calloc(1, sizeof *buffer + BUFFER_BYTES);
  *records = buffer ? buffer->records : NULL;
  *size = BUFFER_BYTES;
  *most_records = 0;
}

void take_back(void* context, uint32_t stream, uint8_t* records, size_t size, size_t valid) {
  struct Buffer* buffer = (struct Buffer*)records - 1;
  buffer->valid = valid;
  buffer->next = __atomic_load_n(&returned, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(
      &returned, &buffer->next, buffer, 1, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
}

void read_all(void (*read)(uint8_t* records, size_t valid)) {
  struct Buffer* buffer = __atomic_exchange_n(&returned, NULL, __ATOMIC_ACQUIRE);
  while (buffer) {
    struct Buffer* next = buffer->next;
    read(buffer->records, buffer->valid);
    free(buffer);
    buffer = next;
  }
}
