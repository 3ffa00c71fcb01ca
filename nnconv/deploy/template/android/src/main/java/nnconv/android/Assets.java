package nnconv.android;

import android.content.res.AssetFileDescriptor;
import android.content.res.AssetManager;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;

/** Opens programs from an APK. It is the only class here that needs Android's own. */
public final class Assets {
    /** The asset that this module brings. */
    public static final String MODEL = "model.nnapi";

    private Assets() {}

    public static Session open(AssetManager assets) throws IOException {
        return open(assets, MODEL, new Options());
    }

    /** An uncompressed asset is mapped. A compressed one is unpacked into memory. */
    public static Session open(AssetManager assets, String name, Options options)
            throws IOException {
        try (AssetFileDescriptor asset = assets.openFd(name)) {
            int descriptor = asset.getParcelFileDescriptor().getFd();
            return Session.open(descriptor, asset.getStartOffset(), asset.getLength(), options);
        } catch (FileNotFoundException compressedOrMissing) {
            return Session.open(unpack(assets, name), options);
        }
    }

    private static ByteBuffer unpack(AssetManager assets, String name) throws IOException {
        try (InputStream stream = assets.open(name)) {
            // An asset's stream knows its whole length.
            ByteBuffer content = ByteBuffer.allocateDirect(stream.available());
            ByteBuffer cursor = content.duplicate();
            byte[] piece = new byte[1 << 16];
            for (int count; (count = stream.read(piece)) > 0; ) {
                cursor.put(piece, 0, count);
            }
            return content;
        }
    }
}
