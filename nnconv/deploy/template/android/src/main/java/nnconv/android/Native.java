package nnconv.android;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** The calls of nnconv.h. Text crosses as UTF-8 bytes, since JNI's own strings are not UTF-8. */
final class Native {
    static {
        System.loadLibrary("nnconv_jni");
    }

    private Native() {}

    static byte[] cString(String text) {
        return text == null ? null : (text + "\0").getBytes(StandardCharsets.UTF_8);
    }

    static native long openPath(byte[] path);

    static native long openDescriptor(int descriptor, long offset, long length);

    static native long openMemory(ByteBuffer direct);

    /** Null past the last one. */
    static native Port port(long entry, int kind, int index);

    /** 0 past the last one. */
    static native long entry(long program, int index);

    static native byte[] entryName(long entry);

    /** Null unless the last run succeeded. */
    static native Port lastOutput(long session, int index);

    /** Null past the last one. */
    static native Device device(int index);

    static native byte[] metadata(long program, byte[] name);

    static native long createSession(
            long program,
            byte[] library,
            byte[] devices,
            int deviceCount,
            byte[] cacheDir,
            int preference,
            int priority,
            long compileTimeout,
            long timeout,
            long loopTimeout,
            long seed,
            boolean relaxFloat16,
            boolean burst);

    /** Null past the last one. */
    static native String ignoredOption(long session, int index);

    static native void compile(long session, long entry);

    /** Takes direct buffers. One for noise may be null. */
    static native void run(
            long session, long entry, ByteBuffer[] inputs, ByteBuffer[] noise, ByteBuffer[] outputs);

    static native void copyState(long session, ByteBuffer[] states, boolean inward);

    static native void reset(long session);

    static native void close(long program, long session);
}
