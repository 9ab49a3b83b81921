"""What an event is judged against besides the mean: its time, its past and its categories."""
