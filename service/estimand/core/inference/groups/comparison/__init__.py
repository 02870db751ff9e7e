"""Which group is best, by how much, and what a wrong choice would cost."""
