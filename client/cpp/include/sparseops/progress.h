#pragma once

#include "sparseops/client.h"
