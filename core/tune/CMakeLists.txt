tilesmith_library(tune USES records search cost measure)
