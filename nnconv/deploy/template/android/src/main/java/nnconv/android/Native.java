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
    static native Port port(long program, boolean isInput, int index);

    /** Null past the last one. */
    static native Device device(int index);

    static native byte[] metadata(long program, byte[] name);

    static native long createSession(
            long program,
            byte[] library,
            byte[] device,
            byte[] cacheDir,
            int preference,
            int priority,
            long compileTimeout,
            long timeout,
            long loopTimeout,
            boolean relaxFloat16,
            boolean burst);

    /** Null past the last one. */
    static native String ignoredOption(long session, int index);

    /** Takes a direct buffer for each input, and then for each output. */
    static native void run(long session, ByteBuffer[] buffers, int inputCount);

    static native void reset(long session);

    static native void close(long program, long session);
}
