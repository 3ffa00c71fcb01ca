"""What only a quantized graph needs: its grids, and forms that keep it in 8 bits."""
