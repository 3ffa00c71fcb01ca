"""Take a program to a phone: the C loader, the Android module and adb."""
