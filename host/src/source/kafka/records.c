/* Two things that librdkafka's public interface does slowly, done with its own structures. This is compiled against
 * the headers of the very build that is linked, whose version host/Cargo.toml pins. */

#include "rdkafka_int.h"
#include "rdkafka_partition.h"

enum { LINE = 64, PREFETCHED = 2048 };

/* Another thread has written the next record and its successor's structure, so neither is in this core's cache. */
static void prefetch(const rd_kafka_op_t *next) {
    if (!next || next->rko_type != RD_KAFKA_OP_FETCH) return;
    const char *after = (const char *)TAILQ_NEXT(next, rko_link);
    const rd_kafka_message_t *message = &next->rko_u.fetch.rkm.rkm_rkmessage;
    for (size_t at = 0; after && at < offsetof(rd_kafka_op_t, rko_u) + sizeof next->rko_u.fetch; at += LINE) {
        __builtin_prefetch(after + at, 1);
    }
    const rd_kafkap_bytes_t *headers = &next->rko_u.fetch.rkm.rkm_u.consumer.binhdrs;
    for (size_t at = 0; at < RD_MIN(message->len, PREFETCHED); at += LINE) {
        __builtin_prefetch((const char *)message->payload + at);
    }
    for (int32_t at = 0; at < RD_MIN(headers->len, PREFETCHED); at += LINE) {
        __builtin_prefetch((const char *)headers->data + at);
    }
}

/* What rd_kafka_queue_poll would give if that is a record, and else NULL. It saves two readings of the clock and an
 * entry in a histogram, so it does not count as a poll for max.poll.interval.ms.
 * Without it, plain JSON takes 11% more CPU; docs/performance.md has the method. */
rd_kafka_event_t *wasmhouse_next_record(rd_kafka_queue_t *handle) {
    rd_kafka_q_t *queue = handle->rkqu_q;
    mtx_lock(&queue->rkq_lock);
    rd_kafka_op_t *op = queue->rkq_fwdq ? NULL : TAILQ_FIRST(&queue->rkq_q);
    /* A pause or a seek outdates what was fetched before it, and a transaction's marker is no record. */
    if (op && op->rko_type == RD_KAFKA_OP_FETCH && !op->rko_serve && !(op->rko_flags & RD_KAFKA_OP_F_FORCE_CB) &&
        !rd_kafka_op_is_ctrl_msg(op) && !rd_kafka_op_version_outdated(op, 0)) {
        rd_kafka_q_deq0(queue, op);
        op->rko_evtype = RD_KAFKA_EVENT_FETCH;
        prefetch(TAILQ_FIRST(&queue->rkq_q));
    } else {
        op = NULL;
    }
    mtx_unlock(&queue->rkq_lock);
    return op;
}

/* A fetched record's headers as Kafka sent them. rd_kafka_message_headers would allocate each,
 * which takes 10% more CPU on plain JSON with Debezium's four headers. */
const void *wasmhouse_packed_headers(const rd_kafka_message_t *message, size_t *length) {
    const rd_kafkap_bytes_t *headers = &rd_kafka_message2msg((rd_kafka_message_t *)message)->rkm_u.consumer.binhdrs;
    *length = (size_t)RD_KAFKAP_BYTES_LEN(headers);
    return headers->data;
}
