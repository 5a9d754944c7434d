"""What runs in the process of a PyTorch rank, around the script. Nothing else of mrclab imports it."""
