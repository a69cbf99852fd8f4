/* Bounds the memory of fetched records, however well they compress.
 *
 * librdkafka limits a fetch in compressed bytes, decompresses all of the response at once, and counts only values in
 * the size of its queue. It has no setting or callback that changes this, so build.rs has the linker send three of its
 * internal calls through here (`--wrap`):
 *
 * - A response is parsed a batch at a time. Once the queue is full, the rest is dropped and fetched again later.
 * - A record counts with its key, its headers and librdkafka's structure for it.
 * - A fetch asks for as much as is likely to fit once it is decompressed, so that little is dropped.
 *
 * One batch is still decompressed whole. All of this runs on the thread that librdkafka has for each broker. It is
 * compiled against the headers of the very build that is linked, whose version host/Cargo.toml pins. */

#include "rdkafka_int.h"

#include "rdkafka_broker.h"
#include "rdkafka_fetcher.h"
#include "rdkafka_msgset.h"
#include "rdkafka_partition.h"

#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>

__typeof__(rd_kafka_broker_fetch_toppars) __real_rd_kafka_broker_fetch_toppars, __wrap_rd_kafka_broker_fetch_toppars;
__typeof__(rd_kafka_msgset_parse) __real_rd_kafka_msgset_parse, __wrap_rd_kafka_msgset_parse;
__typeof__(rd_kafka_op_new_fetch_msg) __real_rd_kafka_op_new_fetch_msg, __wrap_rd_kafka_op_new_fetch_msg;

enum {
    /* Uncompressed batches are parsed together up to this size, since each call takes the queue's lock. */
    STEP_BYTES = 256 << 10,
    MIN_FETCH_BYTES = 16 << 10,
    MIN_ALLOWANCE = 1 << 20,
};

/* Where the fields of a batch's header are. Formats 0 and 1 have another place for the codec, and no offset delta. */
enum { LENGTH_AT = 8, LENGTH_END = 12, MAGIC_AT = 16, OLD_CODEC_AT = 17, CODEC_AT = 22, DELTA_AT = 23, HEADER = 27 };

/* What became of one fetch response. */
typedef struct {
    /* The bytes that were parsed, as they came from the broker. */
    size_t parsed;
    /* The memory that their records take. */
    size_t expanded;
    /* Whether the rest was dropped for want of room. */
    bool was_cut;
} Response;

/* The state of this thread's broker. */
static _Thread_local struct {
    /* The size of the queue at which parsing stops. */
    uint64_t queue_limit;
    /* The memory that one response should take. Brokers share the queue, so it shrinks when a response is cut. */
    size_t allowance;
    /* Fetched bytes for each byte of memory, in the last response that had records. */
    double compression;
    Response response;
    /* How much of the buffer that is being parsed has been counted. Zero only for a batch that was just decompressed. */
    size_t counted;
} broker = {.allowance = 4 * MIN_ALLOWANCE, .compression = 1};

/* Whole batches that are parsed in one call. */
typedef struct {
    /* Zero if there is no whole batch. */
    size_t bytes;
    bool is_compressed;
    int64_t last_offset;
} Step;

/* The batch that starts `skipped` bytes after the slice's position. */
static Step batch_at(const rd_slice_t *slice, size_t skipped) {
    unsigned char header[HEADER];
    if (!rd_slice_peek(slice, rd_slice_offset(slice) + skipped, header, HEADER)) return (Step){0};
    uint64_t offset;
    uint32_t length;
    uint32_t delta;
    memcpy(&offset, header, sizeof offset);
    memcpy(&length, header + LENGTH_AT, sizeof length);
    memcpy(&delta, header + DELTA_AT, sizeof delta);
    size_t bytes = LENGTH_END + (size_t)be32toh(length);
    if (bytes > rd_slice_remains(slice) - skipped) return (Step){0};
    bool is_old = header[MAGIC_AT] < 2;
    return (Step){
        .bytes = bytes,
        .is_compressed = header[is_old ? OLD_CODEC_AT : CODEC_AT] & RD_KAFKA_MSG_ATTR_COMPRESSION_MASK,
        .last_offset = (int64_t)(be64toh(offset) + (is_old ? 0 : be32toh(delta))),
    };
}

/* One compressed batch, or a run of uncompressed ones. */
static Step next_step(const rd_slice_t *slice) {
    Step step = batch_at(slice, 0);
    while (step.bytes > 0 && step.bytes < STEP_BYTES && !step.is_compressed) {
        Step next = batch_at(slice, step.bytes);
        if (next.bytes == 0 || next.is_compressed) break;
        step.bytes += next.bytes;
        step.last_offset = next.last_offset;
    }
    return step;
}

/* A broker fills a response in the order of the request, and after a full queue librdkafka starts again at the head
 * of this list. Without this, a partition with a backlog would keep all those after it waiting. */
static void move_to_back(rd_kafka_broker_t *rkb, rd_kafka_toppar_t *partition) {
    rd_kafka_broker_lock(rkb);
    TAILQ_REMOVE(&rkb->rkb_toppars, partition, rktp_rkblink);
    TAILQ_INSERT_TAIL(&rkb->rkb_toppars, partition, rktp_rkblink);
    rd_kafka_broker_unlock(rkb);
}

static void report_large_batch(rd_kafka_broker_t *rkb, const rd_kafka_toppar_t *partition, Step step, size_t memory) {
    rd_rkb_log(rkb, LOG_WARNING, "BATCH",
               "the batch that ends at %s[%" PRId32 "]@%" PRId64 " takes %zu MiB once it is decompressed, which "
               "`in_flight` cannot limit\n  help: allow for that much more memory, or lower the producer's batch.size",
               partition->rktp_rkt->rkt_topic->str, partition->rktp_partition, step.last_offset, memory >> 20);
}

/* Called with one partition's part of a response. librdkafka moves the partition's fetch position over what it has
 * parsed, so what is skipped here comes again with a later fetch. */
rd_kafka_resp_err_t __wrap_rd_kafka_msgset_parse(rd_kafka_buf_t *buffer, rd_kafka_buf_t *request,
                                                 rd_kafka_toppar_t *partition, rd_kafka_aborted_txns_t *aborted,
                                                 const struct rd_kafka_toppar_ver *version) {
    rd_slice_t *slice = &buffer->rkbuf_reader;
    Step step = next_step(slice);
    if (step.bytes == 0) {
        broker.counted = rd_slice_offset(slice);
        return __real_rd_kafka_msgset_parse(buffer, request, partition, aborted, version);
    }

    Response *response = &broker.response;
    size_t parsed_before = response->parsed;
    int32_t partition_fetch_bytes = partition->rktp_fetch_msg_max_bytes;
    rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (; step.bytes > 0; step = next_step(slice)) {
        /* A response's first step is always parsed, so that a slow broker is not crowded out by fast ones. */
        if (response->parsed > 0 && rd_kafka_q_size(partition->rktp_fetchq) >= broker.queue_limit) {
            response->was_cut = true;
            break;
        }
        size_t expanded_before = response->expanded;
        /* A compressed batch is parsed from the start of a new buffer. */
        broker.counted = step.is_compressed ? 0 : rd_slice_offset(slice);
        rd_slice_t whole;
        if (!rd_slice_narrow_relative(slice, &whole, step.bytes)) break;
        error = __real_rd_kafka_msgset_parse(buffer, request, partition, aborted, version);
        rd_slice_widen(slice, &whole);
        response->parsed += step.bytes;
        /* librdkafka doubles this when it finds no record, as in a batch of an aborted transaction. */
        partition->rktp_fetch_msg_max_bytes = partition_fetch_bytes;

        size_t memory = response->expanded - expanded_before;
        if (step.is_compressed && memory > broker.queue_limit) {
            report_large_batch(buffer->rkbuf_rkb, partition, step, memory);
        }
        /* Going on after a batch that was not read to its end would skip records. */
        if (error || partition->rktp_offsets.fetch_pos.offset <= step.last_offset) break;
    }
    rd_slice_read(slice, NULL, rd_slice_remains(slice));
    if (response->parsed > parsed_before) move_to_back(buffer->rkbuf_rkb, partition);
    return error;
}

/* The buffer of a decompressed batch has the size that librdkafka guessed, which can be three times too much. */
static size_t spare_bytes(const rd_kafka_buf_t *decompressed) {
    const rd_segment_t *segment = TAILQ_FIRST(&decompressed->rkbuf_buf.rbuf_segments);
    return malloc_usable_size(segment->seg_p) - segment->seg_of;
}

/* Called for each record, when the buffer's position is at its end. */
rd_kafka_op_t *__wrap_rd_kafka_op_new_fetch_msg(rd_kafka_msg_t **message, rd_kafka_toppar_t *partition, int32_t version,
                                                rd_kafka_buf_t *buffer, rd_kafka_fetch_pos_t position, size_t key_length,
                                                const void *key, size_t value_length, const void *value) {
    rd_kafka_op_t *op = __real_rd_kafka_op_new_fetch_msg(message, partition, version, buffer, position, key_length, key,
                                                         value_length, value);
    size_t end = rd_slice_offset(&buffer->rkbuf_reader);
    size_t structure = offsetof(rd_kafka_op_t, rko_u) + sizeof op->rko_u.fetch;
    size_t memory = structure + end - RD_MIN(broker.counted, end);
    if (broker.counted == 0) memory += spare_bytes(buffer);
    broker.counted = end;
    broker.response.expanded += memory;
    /* The queue's size is the sum of these. */
    op->rko_len = (int32_t)RD_MIN(memory, (size_t)INT32_MAX);
    return op;
}

/* Learns from the last response, and gives the size of the next fetch. `configured` is fetch.max.bytes. */
static size_t next_fetch_bytes(size_t configured, size_t fetch_min_bytes) {
    Response last = broker.response;
    broker.response = (Response){0};
    if (last.expanded > 0) {
        broker.compression = (double)last.parsed / (double)last.expanded;
        size_t allowance = last.was_cut ? broker.allowance / 2 : broker.allowance + broker.allowance / 8;
        /* Twice the fetch, because small records take as much again in librdkafka's structures. */
        broker.allowance = RD_MAX(RD_MIN(allowance, 2 * configured), (size_t)MIN_ALLOWANCE);
    }
    size_t fitting = (size_t)((double)broker.allowance * broker.compression);
    size_t least = RD_MAX(fetch_min_bytes, (size_t)MIN_FETCH_BYTES);
    return RD_MIN(RD_MAX(fitting, least), configured);
}

/* Called to send a fetch. Its size is read from the client's settings, which all brokers' threads share. Nothing else
 * reads that setting once the client has started. */
int __wrap_rd_kafka_broker_fetch_toppars(rd_kafka_broker_t *rkb, rd_ts_t now) {
    static pthread_mutex_t settings_lock = PTHREAD_MUTEX_INITIALIZER;
    rd_kafka_conf_t *settings = &rkb->rkb_rk->rk_conf;
    pthread_mutex_lock(&settings_lock);
    int configured = settings->fetch_max_bytes;
    /* A fetch is sent while the queue is below the first term. The rest is room for a response that takes half as
     * much again as it should. */
    broker.queue_limit = (uint64_t)settings->queued_max_msg_bytes + 3 * (uint64_t)configured;
    settings->fetch_max_bytes = (int)next_fetch_bytes((size_t)configured, (size_t)settings->fetch_min_bytes);
    int partitions = __real_rd_kafka_broker_fetch_toppars(rkb, now);
    settings->fetch_max_bytes = configured;
    pthread_mutex_unlock(&settings_lock);
    return partitions;
}
