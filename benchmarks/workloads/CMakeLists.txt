add_executable(churn churn.cc)
