"""From a row and its goal to points that meet the goal."""
