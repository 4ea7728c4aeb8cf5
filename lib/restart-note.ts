/** The most that a run may leave for the next when it asks to be restarted. */
export const MAX_NOTE_BYTES = 16_384;

export const NOTE_TOO_LONG = `a note can have at most ${MAX_NOTE_BYTES} bytes; put more in a file, and name it in the note`;
