"""From a Problem to its Report: examples are searched, judged, shrunk and explained."""
