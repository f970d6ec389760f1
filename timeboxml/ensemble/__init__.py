"""From several models' predictions to one answer: weights, calibration and thresholds."""
