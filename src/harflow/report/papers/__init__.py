"""Tables that compare the accuracies quoted from two papers with the reproduced ones."""
