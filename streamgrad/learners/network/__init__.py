"""The network family: embeddings and dense layers, with the linear model beside them."""
