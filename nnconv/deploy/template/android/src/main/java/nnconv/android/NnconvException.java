package nnconv.android;

import java.nio.charset.StandardCharsets;

/** A program could not be opened, compiled or run. The message has NNAPI's reason, if any. */
public final class NnconvException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** In the order of {@code nnconv_status}. */
    public enum Kind {
        /** The file is cut, altered, newer than this loader, or no program. */
        BAD_PROGRAM,
        /** An input, a buffer or an option is wrong, or a value does not fit. */
        BAD_INPUT,
        /** NNAPI or the device is missing, or its level is too low. */
        UNAVAILABLE,
        /** An NNAPI call failed. */
        NNAPI_FAILED,
        /** A file cannot be read, or memory ran out. */
        SYSTEM_FAILED
    }

    private final Kind kind;
    private final int nnapiResult;

    NnconvException(int status, int nnapiResult, byte[] message) {
        super(new String(message, StandardCharsets.UTF_8));
        this.kind = Kind.values()[status - 1];
        this.nnapiResult = nnapiResult;
    }

    /** For bad input. */
    NnconvException(String message) {
        super(message);
        this.kind = Kind.BAD_INPUT;
        this.nnapiResult = 0;
    }

    public Kind getKind() {
        return kind;
    }

    /** NNAPI's {@code ResultCode}; 0 unless the kind is {@code NNAPI_FAILED}. */
    public int getNnapiResult() {
        return nnapiResult;
    }
}
