/* Walking a thread's Python frames, in BPF and in the recorder. Whoever includes this defines:
 *
 *   WALK_READ(walk, to, size, address)  0 if it read; or else it zeroes
 *   WALK_HIDE(variable)                 hides it from the compiler, for the verifier
 *   WALK_INLINE, WALK_FUNCTION          how to declare small functions, and big ones
 */
#pragma once

#include <stdbool.h>

#include "frameworks/python/events.h"

/* The verifier follows each turn of a loop, so long walks go by chunks. */
struct python_chunk {
    struct python_frame frames[PYTHON_CHUNK_FRAMES];
};

struct python_walk {
    __u64 reader; /* for WALK_READ */
    __u64 frame;  /* the next, or in a search for a thread the next of those; 0 at the end */
    __u64 cframe;
    __u64 taken;           /* frames in the present chunk */
    __u64 wants_addresses; /* each frame's own, in place of the anchors */
    __u8 bytes[PYTHON_CODE_SIZE];
};

WALK_INLINE __u64 walk_word(const struct python_walk *walk, __u64 address)
{
    __u64 word;

    WALK_READ(walk, &word, sizeof(word), address);
    return word;
}

/* The mask keeps the verifier content. The layout's offsets are all within the copy. */
WALK_INLINE __u64 word_at(const struct python_walk *walk, __u64 offset)
{
    offset &= ~7ULL;
    WALK_HIDE(offset);
    return offset <= sizeof(walk->bytes) - 8 ? *(const __u64 *)(walk->bytes + offset) : 0;
}

WALK_INLINE __u64 bytes_at(const struct python_walk *walk, __u64 offset)
{
    return word_at(walk, offset) >> (offset % 8 * 8);
}

/* Takes one frame, and returns whether the chunk can take another. */
WALK_FUNCTION int step_python_frame(struct python_chunk *chunk, struct python_walk *walk,
                                    const struct python_layout *layout)
{
    if (!chunk || !walk || !layout)
        return 0;
    /* A caller that cannot be read is taken as a frame with no code, to show that it is missing. */
    if (WALK_READ(walk, walk->bytes, PYTHON_FRAME_SIZE, walk->frame) && walk->taken == 0) {
        walk->frame = 0;
        return 0;
    }

    __u64 here = walk->frame;
    __u64 code = word_at(walk, layout->frame_code) & ~3ULL; /* 3.14 tags it */
    __u64 instruction = word_at(walk, layout->frame_instruction);
    bool is_entry = (__u8)bytes_at(walk, layout->frame_mark) >= layout->entry_mark;
    __u64 taken = walk->taken;

    if (is_entry && layout->entry_is_shim) {
        walk->frame = word_at(walk, layout->frame_previous);
        taken--;
        WALK_HIDE(taken);
        if (taken < PYTHON_CHUNK_FRAMES && !chunk->frames[taken].anchor)
            chunk->frames[taken].anchor = here;
        return walk->frame != 0;
    }
    if (taken >= PYTHON_CHUNK_FRAMES)
        return 0;

    struct python_frame *frame = &chunk->frames[taken];
    walk->frame = word_at(walk, layout->frame_previous);
    frame->first_local = word_at(walk, layout->frame_locals) & ~PYTHON_REFERENCE_TAG;
    WALK_READ(walk, walk->bytes, PYTHON_CODE_SIZE, code);
    frame->code = code;
    frame->position = instruction - code;
    frame->fingerprint = PYTHON_FINGERPRINT(
        bytes_at(walk, layout->code_first_line), word_at(walk, layout->code_file),
        word_at(walk, layout->code_name), word_at(walk, layout->code_lines));
    frame->anchor = walk->wants_addresses ? here : is_entry ? walk->cframe : 0;
    if (is_entry)
        walk->cframe = walk_word(walk, walk->cframe + layout->cframe_previous);
    walk->taken = taken + 1;
    return walk->frame != 0;
}

WALK_FUNCTION int walk_python_chunk(struct python_chunk *chunk, struct python_walk *walk,
                                    const struct python_layout *layout)
{
    if (!walk)
        return 0;
    walk->taken = 0;
    for (int i = 0; i <= 3 * PYTHON_CHUNK_FRAMES; i++)
        if (!step_python_frame(chunk, walk, layout))
            break;
    return walk->frame != 0 && walk->taken == PYTHON_CHUNK_FRAMES;
}

/* CPython's id for a thread is pthread_self(), which is at the thread pointer or just below. */
WALK_INLINE bool is_python_thread(const struct python_walk *walk,
                                  const struct python_layout *layout, __u64 thread, __u64 pointer)
{
    return pointer - walk_word(walk, thread + layout->thread_id) <= MAX_SELF_DISTANCE;
}

/* The newest. */
WALK_INLINE __u64 first_python_thread(const struct python_walk *walk,
                                      const struct python_layout *layout)
{
    return walk_word(walk, walk_word(walk, layout->interpreters) + layout->interpreter_threads);
}

/* `stack` has room for `limit` frames, which is a whole number of chunks. */
WALK_INLINE void walk_python_stack(struct python_stack *stack, struct python_walk *walk,
                                   const struct python_layout *layout, __u64 thread,
                                   const int limit)
{
    stack->depth = 0;
    stack->is_cut = false;
    stack->thread = thread;
    if (!thread)
        return;

    walk->frame = walk_word(walk, thread + layout->thread_frame);
    if (layout->has_cframe) {
        walk->cframe = walk->frame;
        walk->frame = walk_word(walk, walk->cframe + layout->cframe_frame);
    }
    for (int done = 0; done < limit; done += PYTHON_CHUNK_FRAMES) {
        int goes_on = walk_python_chunk((struct python_chunk *)&stack->frames[done], walk, layout);

        stack->depth = (__u32)(done + walk->taken);
        if (!goes_on)
            break;
    }
    stack->is_cut = walk->frame != 0;
}
