"""From frames to detections: the search, the scores and their confidences."""
