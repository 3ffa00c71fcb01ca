# The native code finds these by name.
-keep class nnconv.android.Native { native <methods>; }
-keep class nnconv.android.Device { <init>(...); }
-keep class nnconv.android.NnconvException { <init>(...); }
-keep class nnconv.android.Port { <init>(...); }
