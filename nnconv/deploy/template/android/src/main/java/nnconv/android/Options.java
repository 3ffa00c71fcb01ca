package nnconv.android;

import java.io.File;
import java.time.Duration;

/**
 * How a {@link Session} compiles and runs. An option that NNAPI is too old for is left out, except
 * the devices; {@link Session#getIgnoredOptions} names it.
 */
public final class Options {
    public enum Preference { LOW_POWER, FAST_SINGLE_ANSWER, SUSTAINED_SPEED }

    public enum Priority { LOW, MEDIUM, HIGH }

    private String library;
    private String[] devices = {};
    private String cacheDir;
    private int preference;
    private int priority;
    private long compileTimeout;
    private long timeout;
    private long loopTimeout;
    private long seed;
    private boolean relaxFloat16;
    private boolean burst = true;

    /** Another NNAPI library, or a vendor's Support Library. */
    public Options library(String path) {
        library = path;
        return this;
    }

    /** This device alone, with no fallback to the CPU; null lets NNAPI choose. API level 29. */
    public Options device(String name) {
        return name == null ? devices() : devices(name);
    }

    /** These devices and no other, such as an NPU and then "nnapi-reference". API level 29. */
    public Options devices(String... names) {
        devices = names.clone();
        return this;
    }

    /** Of the noise that random operators get. */
    public Options seed(long value) {
        seed = value;
        return this;
    }

    /** An existing folder for compiled models, such as {@code codeCacheDir}. API level 29. */
    public Options cacheDir(File folder) {
        cacheDir = folder.getPath();
        return this;
    }

    public Options preference(Preference value) {
        preference = value.ordinal() + 1;
        return this;
    }

    /** API level 30. */
    public Options priority(Priority value) {
        priority = value.ordinal() + 1;
        return this;
    }

    /** API level 30, and one device. */
    public Options compileTimeout(Duration limit) {
        compileTimeout = nanoseconds(limit);
        return this;
    }

    /** Of each run. API level 30, and one device. */
    public Options timeout(Duration limit) {
        timeout = nanoseconds(limit);
        return this;
    }

    /** Of each WHILE loop. API level 30. */
    public Options loopTimeout(Duration limit) {
        loopTimeout = nanoseconds(limit);
        return this;
    }

    /** Let float32 be computed in float16. API level 28. */
    public Options relaxFloat16(boolean allow) {
        relaxFloat16 = allow;
        return this;
    }

    /** Bursts are used by default, where the runtime has them. */
    public Options burst(boolean use) {
        burst = use;
        return this;
    }

    private static long nanoseconds(Duration limit) {
        if (limit.isNegative() || limit.isZero()) {
            throw new NnconvException("a timeout must be positive, not " + limit);
        }
        return limit.toNanos();
    }

    long createSession(long program) {
        return Native.createSession(
                program,
                Native.cString(library),
                Native.cString(String.join("\0", devices)),
                devices.length,
                Native.cString(cacheDir),
                preference,
                priority,
                compileTimeout,
                timeout,
                loopTimeout,
                seed,
                relaxFloat16,
                burst);
    }
}
