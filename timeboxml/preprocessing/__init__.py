"""From the columns that users have to the matrices that models take."""
