/*
 * Three threads pass numbers through two queues, under a monitor.
 *
 *   cc -pthread pthreads.c $(pkg-config --cflags --libs entente) -o pthreads
 *   ./pthreads           follows the protocol
 *   ./pthreads --twice   has a worker that passes each number on twice, and is stopped
 */
#include <entente.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under "causal", any number of rounds may be in flight, and a queue may be closed before it is
   drained. */
static const char PROTOCOL[] =
    "{\"version\": 1, \"protocol\": {\"op\": \"causal\", \"parts\": ["
    "  {\"op\": \"star\", \"parts\": ["
    "    {\"op\": \"async\", \"from\": \"source\", \"to\": \"worker\", \"sort\": \"Long\"},"
    "    {\"op\": \"async\", \"from\": \"worker\", \"to\": \"collector\", \"sort\": \"Long\"}]},"
    "  {\"op\": \"close\", \"from\": \"source\", \"to\": \"worker\"},"
    "  {\"op\": \"close\", \"from\": \"worker\", \"to\": \"collector\"}]}}";

enum { CAPACITY = 2 };

struct queue {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  long items[CAPACITY];
  int first, count;
  bool closed;
  uint32_t from, to;
};

static entente_monitor *monitor;
static uint32_t long_sort;
static struct queue jobs = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
static struct queue results = {.lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
static int copies = 1;

static void must(entente_result result) {
  if (result != ENTENTE_OK) {
    fprintf(stderr, "%s\n", entente_last_error());
    _Exit(1);
  }
}

/* Called with the queue locked and before it changes, so a forbidden message is never delivered. */
static void commit(struct queue *queue, uint32_t kind) {
  must(entente_monitor_step(monitor, kind, queue->from, queue->to, long_sort));
  pthread_cond_broadcast(&queue->changed);
}

static void put(struct queue *queue, long item) {
  pthread_mutex_lock(&queue->lock);
  while (queue->count == CAPACITY) pthread_cond_wait(&queue->changed, &queue->lock);
  commit(queue, ENTENTE_SEND);
  queue->items[(queue->first + queue->count++) % CAPACITY] = item;
  pthread_mutex_unlock(&queue->lock);
}

/* Gives false once the queue is closed and drained. That is no action. */
static bool take(struct queue *queue, long *item) {
  pthread_mutex_lock(&queue->lock);
  while (queue->count == 0 && !queue->closed) pthread_cond_wait(&queue->changed, &queue->lock);
  bool taken = queue->count > 0;
  if (taken) {
    commit(queue, ENTENTE_RECEIVE);
    *item = queue->items[queue->first];
    queue->first = (queue->first + 1) % CAPACITY;
    queue->count--;
  }
  pthread_mutex_unlock(&queue->lock);
  return taken;
}

static void close_queue(struct queue *queue) {
  pthread_mutex_lock(&queue->lock);
  commit(queue, ENTENTE_CLOSE);
  queue->closed = true;
  pthread_mutex_unlock(&queue->lock);
}

static void *source(void *unused) {
  for (long number = 1; number <= 5; number++) put(&jobs, number);
  close_queue(&jobs);
  return unused;
}

static void *worker(void *unused) {
  for (long number; take(&jobs, &number);) {
    for (int copy = 0; copy < copies; copy++) put(&results, number);
  }
  close_queue(&results);
  return unused;
}

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "--twice") == 0) copies = 2;

  entente_protocol *protocol;
  must(entente_protocol_new_json(PROTOCOL, strlen(PROTOCOL), NULL, &protocol));
  must(entente_protocol_role(protocol, "source", &jobs.from));
  must(entente_protocol_role(protocol, "worker", &jobs.to));
  must(entente_protocol_role(protocol, "worker", &results.from));
  must(entente_protocol_role(protocol, "collector", &results.to));
  must(entente_protocol_sort(protocol, "Long", &long_sort));
  must(entente_monitor_new(protocol, &monitor));
  entente_protocol_free(protocol);

  pthread_t threads[2];
  if (pthread_create(&threads[0], NULL, source, NULL)) return 1;
  if (pthread_create(&threads[1], NULL, worker, NULL)) return 1;
  long total = 0;
  for (long number; take(&results, &number);) total += number;
  pthread_join(threads[0], NULL);
  pthread_join(threads[1], NULL);

  bool complete;
  must(entente_monitor_may_end(monitor, &complete));
  entente_monitor_free(monitor);
  printf("The session is %s, and the total is %ld.\n", complete ? "complete" : "incomplete", total);
  return !complete;
}
