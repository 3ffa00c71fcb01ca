"""Models and programs, described for people: as text, as a web page, and for Netron."""
