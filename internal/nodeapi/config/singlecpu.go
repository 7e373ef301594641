package config

// SingleCPUVariable ends the command line of each unit in Node.SingleCPUFlags. It is empty unless the machine has one CPU.
const SingleCPUVariable = "SINGLE_CPU_FLAGS"
