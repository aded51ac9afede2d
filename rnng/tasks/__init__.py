"""A module for each task, with one public function. These are the Python API."""
