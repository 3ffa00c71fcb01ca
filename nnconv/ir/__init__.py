"""The graph that every frontend builds and every pass rewrites."""
