"""Studies runs without a GPU: report, replay, compare, simulate, view and export."""
