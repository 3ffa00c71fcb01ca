package android.content.res;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;

/** A stand-in for Android's class: its one asset is the rest of a file, from an offset on. */
public final class AssetManager {
    private final File apk;
    private final int offset;
    private final boolean compressed;

    public AssetManager(File apk, int offset, boolean compressed) {
        this.apk = apk;
        this.offset = offset;
        this.compressed = compressed;
    }

    public AssetFileDescriptor openFd(String name) throws IOException {
        if (compressed) {
            throw new FileNotFoundException(name + " is probably compressed");
        }
        return new AssetFileDescriptor(new FileInputStream(apk), offset, apk.length() - offset);
    }

    public InputStream open(String name) throws IOException {
        if (!compressed) {
            throw new AssertionError(name + " should have been mapped");
        }
        InputStream stream = new FileInputStream(apk);
        stream.skip(offset);
        return stream;
    }
}
