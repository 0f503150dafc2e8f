"""What is asked of a segmentation. Only a task knows anatomy."""
