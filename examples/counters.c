// Two threads, each with a counter of its own, in one struct. docs/data.md finds and fixes it.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#ifndef APART
#define APART 8
#endif

static _Alignas(64) struct {
    _Alignas(APART) atomic_long received;
    _Alignas(APART) atomic_long sent;
} stats;

static void *receive(void *unused)
{
    for (long i = 0; i < 30000000; i++)
        stats.received++;
    return unused;
}

int main(void)
{
    pthread_t receiver;
    pthread_create(&receiver, NULL, receive, NULL);
    for (long i = 0; i < 30000000; i++)
        stats.sent++;
    pthread_join(receiver, NULL);
    printf("%ld received, %ld sent\n", stats.received, stats.sent);
}
