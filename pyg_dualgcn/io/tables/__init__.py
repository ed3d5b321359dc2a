"""What both readers share: file formats, cells as people write them, features and labels."""
