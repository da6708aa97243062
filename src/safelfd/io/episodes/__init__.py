"""Raw episodes from tables and from robot data sets: LeRobot, robomimic and Minari."""
